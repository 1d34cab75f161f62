/* ImageDecoder, for PNG and JPEG. The EXIF orientation is not applied. */
#include "base/signature.h"
#include "io/image.h"
#include "sim/op.h"

static oxp_status write_pixels(op_call *call, const image *picture, bool blue_first)
{
    oxp_tensor *y;
    OXP_TRY(op_output(&y, call, 0, DT_UINT8, 3,
                      (int64_t[]){picture->height, picture->width, picture->channels}));
    int shift = picture->white > 255 ? 8 : 0;
    for (size_t n = 0; picture->samples && n < y->count; n++)
        y->i[n] = picture->samples[blue_first ? n + 2 - 2 * (n % 3) : n] >> shift;
    return OXP_OK;
}

static oxp_status decode_stream(op_call *call, str bytes, int channels, bool blue_first)
{
    bool png = signature_of(bytes) == SIGNATURE_PNG;
    if (!png && signature_of(bytes) != SIGNATURE_JPEG)
        return op_unsupported("the simulator decodes only PNG and JPEG");
    image decoded = {0}, converted = {.channels = channels};
    int orientation;
    oxp_status status = (png ? decode_png : decode_jpeg)(&decoded, &orientation, bytes);
    if (!status) {
        status = image_with_channels(&converted, &decoded, channels);
    } else if (error_is(status, OXP_E_FORMAT)) {
        oxp_error_free(status);
        status = OXP_OK;
        op_allow(call, (leeway){0, 0, SIZE_MAX, 1, 0, "a broken image gives any empty matrix"});
    }
    if (!status)
        status = write_pixels(call, &converted, blue_first);
    image_free(&decoded);
    image_free(&converted);
    return status;
}

static oxp_status image_decoder(op_call *call)
{
    str format = node_string(call->node, "pixel_format", "RGB");
    bool grey = str_is(format, "Grayscale"), blue_first = str_is(format, "BGR");
    if (!grey && !blue_first && !str_is(format, "RGB"))
        return op_invalid("pixel_format must be RGB, BGR or Grayscale");
    oxp_tensor *stream;
    OXP_TRY(tensor_to_form(&stream, call->cache, op_input(call, 0), FORM_STORED));
    OXP_TRY(op_keep(call, stream));
    return decode_stream(call, (str){stream->data, tensor_bytes(stream)}, grey ? 1 : 3, blue_first);
}

const op_def image_decoder_ops[] = {
    {"ImageDecoder", image_decoder, ROUNDING_EXACT, .unwidened = OP_INPUT(0)},
    {0},
};
