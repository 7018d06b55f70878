@echo off
rem Starts zmcp with this script's folder as its home, and passes on every argument.
rem In a source checkout it builds first where there is no build. Only zmcp writes to stdout.
setlocal
if not defined ZMCP_HOME set "ZMCP_HOME=%~dp0."
set "program=%~dp0zmcp.exe"
if exist "%program%" goto run

set "program=%~dp0target\release\zmcp.exe"
if exist "%program%" goto run
if not exist "%~dp0host\Cargo.toml" (
    echo zmcp.cmd: this folder holds neither zmcp.exe nor its sources 1>&2
    exit /b 1
)
set "PATH=%PATH%;%USERPROFILE%\.cargo\bin"
cargo --version <nul >nul 2>nul
if errorlevel 1 (
    echo zmcp.cmd: cargo was not found; install Rust from https://rustup.rs and run this again 1>&2
    exit /b 1
)
echo zmcp.cmd: building zmcp and the hello plugin; the first time takes a few minutes 1>&2
cargo build --release --manifest-path "%~dp0Cargo.toml" --target-dir "%~dp0target" -p zmcp -p hello <nul 1>&2
if errorlevel 1 exit /b 1
if not exist "%~dp0plugins\hello.dll" copy "%~dp0target\release\hello.dll" "%~dp0plugins" >nul

:run
"%program%" %*
exit /b %errorlevel%
