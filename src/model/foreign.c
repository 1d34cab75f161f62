/* The files that are most often mistaken for an ONNX model. */
#include "model/loader.h"

#include <string.h>

typedef struct signature {
    size_t offset;
    const char *magic;
    const char *what;
} signature;

#define PYTORCH "a PyTorch checkpoint, not an ONNX model; export it with torch.onnx.export"

static const signature signatures[] = {
    {0, "version https://git-lfs",
     "a Git LFS pointer, not the model; fetch it with `git lfs pull`"},
    {0, "/annex/objects", "a git-annex pointer, not the model; fetch it with `git annex get`"},
    {4, "TFL3", "a TFLite model, not an ONNX model; convert it first"},
    {4, "ORTM", "a model in ONNX Runtime's .ort format; give the .onnx file that it was made from"},
    {0, "GGUF", "a GGUF file, not an ONNX model"},
    {0, "\x89HDF", "an HDF5 file, such as a Keras model, not an ONNX model; convert it first"},
    {0, "\x93NUMPY", "a NumPy array, not an ONNX model"},
    {0, "\x89PNG", "a PNG image, not an ONNX model"},
    {0, "\xff\xd8\xff", "a JPEG image, not an ONNX model"},
    {0, "\x1f\x8b", "a gzip archive; unpack it first"},
    {257, "ustar", "a tar archive; unpack it first"},
    {8, "{\"", "a safetensors file, which holds weights but no graph"},
    {0, "\x80\x02\x8a\x0a", PYTORCH},
    {0, "ir_version", "a model in protobuf's text format; save it as binary with onnx.save"},
};

static bool has_at(str bytes, size_t offset, const char *magic)
{
    return bytes.size > offset &&
           str_starts_with((str){bytes.data + offset, bytes.size - offset}, magic);
}

static bool has_early(str bytes, const char *word)
{
    return memmem(bytes.data, MIN(bytes.size, 512), word, strlen(word));
}

static const char *describe_zip(str bytes)
{
    if (has_early(bytes, ".pkl") || has_early(bytes, "/data/") || has_early(bytes, ".format_vers"))
        return PYTORCH;
    if (has_early(bytes, ".npy"))
        return "a NumPy .npz archive, not an ONNX model";
    return "a zip archive, such as a PyTorch checkpoint, not an ONNX model; export or unpack it";
}

const char *describe_foreign_file(str bytes)
{
    for (size_t i = 0; i < COUNT_OF(signatures); i++)
        if (has_at(bytes, signatures[i].offset, signatures[i].magic))
            return signatures[i].what;
    if (has_at(bytes, 0, "PK\3\4"))
        return describe_zip(bytes);
    if (bytes.size > 1 && bytes.data[0] == '\x80' && bytes.data[1] >= 2 && bytes.data[1] <= 5)
        return "a Python pickle, such as " PYTORCH;
    size_t at = has_at(bytes, 0, "\xef\xbb\xbf") ? 3 : 0;
    while (at < bytes.size && bytes.data[at] && strchr(" \t\r\n", bytes.data[at]))
        at++;
    if (has_at(bytes, at, "<") && has_early(bytes, "ir_version"))
        return "a model in ONNX's text format; save it as binary with onnx.save";
    if (has_at(bytes, at, "<"))
        return "an HTML page, not an ONNX model; download the raw file again";
    return has_at(bytes, at, "{") ? "JSON text, not an ONNX model" : NULL;
}
