//! Rebuilds the binary when the embedded suite changes.

fn main() {
    println!("cargo::rerun-if-changed=gpu-tests");
}
