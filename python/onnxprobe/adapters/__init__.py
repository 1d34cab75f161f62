"""The runtimes behind `--engine openvino` and the like. Each file is an adapter as a user would
write one (docs/reference/engines.md). The C library holds a copy of each, and runs it in a worker
process."""
