name: CI

on:
  push:
    branches: [main]
    tags: ["v*"]
  pull_request:

permissions:
  contents: read

defaults:
  run:
    shell: bash

jobs:
  test:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, macos-15, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - run: cargo fmt --all --check
      - run: cargo clippy --workspace --all-targets -- -D warnings
      - name: Install the programs that the sandbox's tests run
        if: runner.os == 'Linux'
        run: sudo apt-get update && sudo apt-get install -y gdb nodejs npm python3-httpx python3-requests python3-venv
      # On macOS, this includes the tests of Seatbelt.
      - run: cargo test --workspace --no-fail-fast
      - name: Build each crate alone, without the features that the others turn on
        if: runner.os == 'Linux'
        run: cargo package --workspace

  package:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-24.04, ubuntu-24.04-arm, macos-15, macos-15-intel, windows-2025]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 90
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.12"
      - run: python3 -m pip install uv==0.14.0
      - name: Build the archive, the wheel and the bundle, and use each
        run: .ci/smoke
      - uses: actions/upload-artifact@v4
        with:
          name: packages-${{ matrix.os }}
          path: target/packages/zmcp-*
          if-no-files-found: error

  release:
    if: github.ref_type == 'tag'
    needs: [test, package]
    runs-on: ubuntu-24.04
    permissions:
      contents: write
    steps:
      - uses: actions/download-artifact@v5
        with:
          pattern: packages-*
          merge-multiple: true
      - name: Check that the tag names the packages' version
        run: ls "zmcp-${GITHUB_REF_NAME#v}"-*
      - run: sha256sum zmcp-* >SHA256SUMS
      - run: gh release create "$GITHUB_REF_NAME" --repo "$GITHUB_REPOSITORY" --verify-tag --notes "See CHANGELOG.md." zmcp-* SHA256SUMS
        env:
          GH_TOKEN: ${{ github.token }}
