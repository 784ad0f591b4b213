//! Pure: turns what is wanted, recorded and seen into steps.
