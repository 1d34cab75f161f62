"""`inspect` beside `polygraphy inspect model`."""

from common import ONNXPROBE, measure, network, print_comparison, tool


def main() -> None:
    for name, title in (("resnet50", "ResNet-50"), ("vit_b_16", "ViT-B/16")):
        model, _, _ = network(name)
        ours = measure([ONNXPROBE, "inspect", model], repeat=9)
        peer = measure([tool("polygraphy"), "inspect", "model", model])
        print_comparison(f"inspect {title}", ours, "Polygraphy", peer)


if __name__ == "__main__":
    main()
