//! Bridges, CNI networks and ports, and that none of them leaks.
