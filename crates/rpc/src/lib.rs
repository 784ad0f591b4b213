//! gRPC between nodes and servers.
