# shellcheck shell=bash
# The targets, and how cargo is run for one. The scripts beside this file source it.

set -euo pipefail
cd "$(dirname "${BASH_SOURCE[0]}")/.."

# That of JetPack 4, the oldest system that we build for.
readonly GLIBC=2.27
readonly NAMES='pi pi32 jetson x86 x86-v3'
build_root=$(realpath --canonicalize-missing "${CARGO_TARGET_DIR:-target}")

fail() {
    echo "error: $*" >&2
    exit 2
}

# need COMMAND HOW-TO-INSTALL
need() {
    command -v "$1" >/dev/null || fail "$1 is missing; install it with: $2"
}

# Sets what differs between the targets.
# shellcheck disable=SC2034
choose() {
    name=$1 features='' cpu='' builds_std='' build_dir=$build_root
    case $name in
    pi) triple=aarch64-unknown-linux-gnu arch=arm64 ;;
    jetson) triple=aarch64-unknown-linux-gnu arch=arm64 features=full ;;
    pi32) triple=armv7-unknown-linux-gnueabihf arch=armhf ;;
    x86) triple=x86_64-unknown-linux-gnu arch=amd64 ;;
    x86-v3) triple=x86_64-unknown-linux-gnu arch=amd64 cpu=x86-64-v3 build_dir=$build_root/x86-v3 ;;
    *) fail "unknown target '$name'; the targets are: $NAMES" ;;
    esac

    need cargo 'the instructions at https://rustup.rs'
    local sysroot
    sysroot=$(rustc --print sysroot)
    if [ ! -d "$sysroot/lib/rustlib/$triple" ] && ! rustup target add "$triple" 2>/dev/null; then
        [ -d "$sysroot/lib/rustlib/src/rust" ] || rustup component add rust-src 2>/dev/null ||
            fail "Rust's library for $triple is missing; install it with: rustup target add $triple"
        # In a shared folder, RUSTC_BOOTSTRAP would make the other targets build their macros again.
        builds_std=yes build_dir=$build_dir/own-std
    fi
    binary=$build_dir/$triple/release/millrace
}

# cross SUBCOMMAND ARGUMENT...: cargo for the chosen target. zig compiles the C, and links against the old glibc.
cross() {
    need cargo-zigbuild 'pip install cargo-zigbuild'
    # Flags that suit this machine, such as target-cpu=native, must not reach a package.
    env --unset=CARGO_ENCODED_RUSTFLAGS RUSTFLAGS="${cpu:+-Ctarget-cpu=$cpu}" CARGO_TARGET_DIR="$build_dir" \
        ${builds_std:+RUSTC_BOOTSTRAP=1} \
        cargo-zigbuild "$1" --locked --target "$triple.$GLIBC" ${builds_std:+-Zbuild-std} "${@:2}"
}
