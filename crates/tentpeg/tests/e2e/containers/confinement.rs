//! What a task in a container cannot see, gain or exceed.
