//! The plugins as a program of their own, to run by hand.

fn main() {
    testplugin::run(std::env::args().skip(1));
}
