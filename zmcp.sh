#!/bin/sh
# Starts zmcp with this script's folder as its home, and passes on every argument.
# In a source checkout it builds first where it has to. Only zmcp writes to stdout.
set -eu

say() {
    printf 'zmcp.sh: %s\n' "$*" >&2
}

# Prints the folder that really holds this script, through any links to it.
find_folder() {
    script=$0
    while [ -L "$script" ]; do
        link=$(readlink -- "$script")
        case $link in
            /*) script=$link ;;
            *) script=$(dirname -- "$script")/$link ;;
        esac
    done
    CDPATH='' cd -P -- "$(dirname -- "$script")" && pwd -P
}

build() {
    # A desktop client's PATH seldom has cargo on it.
    PATH=$PATH:${CARGO_HOME:-${HOME:-}/.cargo}/bin
    if ! command -v cargo >/dev/null; then
        return 127
    fi
    say "building zmcp and the hello plugin; the first time takes a few minutes"
    mkdir -p "$built" && touch "$stamp.next" &&
        (cd "$folder" && cargo build --release --target-dir target -p zmcp -p hello) </dev/null >&2 &&
        mv "$stamp.next" "$stamp"
}

sources_are_newer() {
    # cargo leaves the binary alone where a change does not reach it, so the stamp counts too.
    [ -n "$(
        cd "$folder"
        set -- -newer "$built/zmcp"
        [ ! -f "$stamp" ] || set -- "$@" -newer "$stamp"
        find Cargo.toml Cargo.lock host plugin-api plugins/hello \
            -name tests -prune -o -name examples -prune -o \
            -type f \( -name '*.rs' -o -name 'Cargo.*' \) "$@" -print 2>/dev/null
    )" ]
}

# The receipt holds the checksum of the library that was last put in. One that the user has
# removed or replaced since then is left that way.
install_hello() {
    installed=$folder/plugins/$library
    if [ -f "$receipt" ]; then
        [ -f "$installed" ] && [ -n "$(find "$built/$library" -newer "$receipt" 2>/dev/null)" ] &&
            [ "$(cksum <"$installed")" = "$(cat "$receipt")" ] || return 0
    elif [ ! -f "$built/$library" ]; then
        return 0
    elif [ -e "$installed" ]; then
        cksum <"$built/$library" >"$receipt"
        return
    fi
    # Through a hidden name, so that a running server never sees half a file.
    cp "$built/$library" "$receipt.$$" && mv "$receipt.$$" "$installed" && cksum <"$installed" >"$receipt"
}

folder=$(find_folder)
ZMCP_HOME=${ZMCP_HOME:-$folder}
ZMCP_LAUNCHER=$folder/zmcp.sh
export ZMCP_HOME ZMCP_LAUNCHER

if [ -f "$folder/zmcp" ]; then
    exec "$folder/zmcp" "$@"
elif [ ! -f "$folder/host/Cargo.toml" ]; then
    say "$folder holds neither the zmcp binary nor its sources; link to this script, or copy both"
    exit 1
fi

built=$folder/target/release
stamp=$built/.zmcp-built
receipt=$folder/plugins/.hello-receipt
case $(uname) in
    Darwin) library=libhello.dylib ;;
    *) library=libhello.so ;;
esac

status=0
if [ ! -x "$built/zmcp" ] || { [ ! -f "$receipt" ] && [ ! -f "$built/$library" ]; }; then
    build || status=$?
elif sources_are_newer; then
    # An MCP client holds both stdin and stdout, and will not wait for a build.
    if [ -t 0 ] || [ -t 1 ]; then
        build || status=$?
    else
        say "warning: the sources are newer than the build, so this is the old build; run $folder/zmcp.sh in a terminal to rebuild"
    fi
fi

if [ "$status" = 127 ] && [ -x "$built/zmcp" ]; then
    say "warning: cargo was not found, so this is the old build"
elif [ "$status" = 127 ]; then
    say "cargo was not found; install Rust from https://rustup.rs and run this again"
    exit 1
elif [ "$status" != 0 ]; then
    say "the build failed"
    exit 1
fi

install_hello || say "warning: cannot put the hello plugin in $folder/plugins"
exec "$built/zmcp" "$@"
