"""Compile, marshal and launch: on a GPU through CuPy, on the host through the emulator."""
