"""`inspect` beside `polygraphy inspect model`."""

from common import ONNXPROBE, POLYGRAPHY, measure, network, print_comparison


def main() -> None:
    for name, title in (("resnet50", "ResNet-50"), ("vit_b_16", "ViT-B/16")):
        model, _, _ = network(name)
        ours = measure([ONNXPROBE, "inspect", model], repeat=9)
        peer = measure([*POLYGRAPHY, "inspect", "model", model])
        print_comparison(f"inspect {title}", ours, "Polygraphy", peer)


if __name__ == "__main__":
    main()
