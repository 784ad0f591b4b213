//! Reads HCL into API types, with located errors.
