/* The files that are most often mistaken for an ONNX model. */
#include "model/loader.h"

#include "base/signature.h"

static const char *advice_for(signature kind)
{
    if (kind == SIGNATURE_PYTORCH || kind == SIGNATURE_PICKLE)
        return ", not an ONNX model; export a PyTorch checkpoint with torch.onnx.export";
    if (kind == SIGNATURE_TFLITE)
        return " (TFLite), not an ONNX model; convert it first";
    bool has_advice = kind == SIGNATURE_EMPTY || kind == SIGNATURE_LFS_POINTER ||
                      kind == SIGNATURE_HTML || kind == SIGNATURE_GZIP;
    return has_advice ? "" : ", not an ONNX model";
}

oxp_status refuse_foreign_file(str bytes)
{
    static const struct {
        size_t offset;
        char magic[16];
        const char *what;
    } models[] = {
        {4, "ORTM", "in ONNX Runtime's .ort format; give the .onnx file that it was made from"},
        {0, "GGUF", "a GGUF model, not an ONNX model"},
        {257, "ustar", "a tar archive; unpack it first"},
        {0, "ir_version", "in protobuf's text format; save it as binary with onnx.save"},
        {0, "<\n   ir_version", "in ONNX's text format; save it as binary with onnx.save"},
    };
    for (size_t i = 0; i < COUNT_OF(models); i++) {
        size_t offset = models[i].offset;
        if (bytes.size > offset &&
            str_starts_with((str){bytes.data + offset, bytes.size - offset}, models[i].magic))
            return error_new(OXP_E_FORMAT, "the file is %s", models[i].what);
    }
    signature kind = signature_of(bytes);
    if (kind == SIGNATURE_NONE)
        return OXP_OK;
    kind = kind == SIGNATURE_OTHER_IMAGE ? SIGNATURE_NONE : kind;
    return error_new(OXP_E_FORMAT, "the file is %s%s", kind ? signature_text(kind) : "an image",
                     advice_for(kind));
}
