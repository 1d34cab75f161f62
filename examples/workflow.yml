name: export
on: [push, pull_request]
jobs:
  verify:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with: {python-version: "3.12"}
      - run: pip install pytest torch onnxscript wheels/onnxprobe-*.whl
      - run: pytest test_export.py
      - run: onnxprobe check model.onnx --against original.onnx --html report.html
      - uses: actions/upload-artifact@v4
        if: failure()
        with: {name: report, path: report.html}
