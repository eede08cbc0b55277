name: Test

on:
  push:
    branches: ["**"]
  pull_request:
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 60
    env:
      CHROMIUM: google-chrome
    steps:
      - name: Make room for five versions of PyTorch
        run: sudo rm -rf /usr/local/lib/android /usr/share/dotnet
      - name: Allow the namespaces of simulated runs
        run: sudo sysctl kernel.apparmor_restrict_unprivileged_userns=0
      - name: Install CPython's own tests
        run: sudo apt-get update -qq && sudo apt-get install -y -qq libpython3.12-testsuite
      - uses: actions/checkout@v4
        with:
          persist-credentials: false
      - uses: actions/setup-node@v4
        with:
          node-version: 20
      - uses: dtolnay/rust-toolchain@stable
        with:
          components: clippy, rustfmt
      - uses: mamba-org/setup-micromamba@v2
      - run: make test ALL=1
