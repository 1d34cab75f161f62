#include "io/image.h"
#include <stdlib.h>
#include <webp/decode.h>
#include <webp/demux.h>

static oxp_status refusal(VP8StatusCode code)
{
    if (code == VP8_STATUS_OUT_OF_MEMORY)
        return error_memory();
    return error_new(OXP_E_FORMAT, "the WebP image is %s",
                     code == VP8_STATUS_NOT_ENOUGH_DATA ? "cut short" : "damaged");
}

static int find_orientation(const WebPDemuxer *chunks)
{
    WebPChunkIterator exif;
    if (!WebPDemuxGetChunk(chunks, "EXIF", 1, &exif))
        return 1;
    str data = {(const char *)exif.chunk.bytes, exif.chunk.size};
    /* Some writers keep the prefix that JPEG has. */
    size_t prefix = data.size > 6 && str_starts_with(data, "Exif") ? 6 : 0;
    int orientation = exif_orientation((str){data.data + prefix, data.size - prefix});
    WebPDemuxReleaseChunkIterator(&exif);
    return orientation;
}

oxp_status decode_webp(image *out, int *orientation, str bytes)
{
    WebPData data = {(const uint8_t *)bytes.data, bytes.size};
    WebPDecoderConfig config;
    if (!WebPInitDecoderConfig(&config))
        return error_new(OXP_E_UNSUPPORTED, "libwebp is not the release that this was built for");
    VP8StatusCode code = WebPGetFeatures(data.bytes, data.size, &config.input);
    if (code != VP8_STATUS_OK)
        return refusal(code);
    if (config.input.has_animation)
        return error_new(OXP_E_FORMAT, "the WebP image is an animation");
    OXP_TRY(image_new(out, config.input.height, config.input.width, config.input.has_alpha ? 4 : 3,
                      255));
    size_t stride = (size_t)(out->width * out->channels);
    config.output.colorspace = config.input.has_alpha ? MODE_RGBA : MODE_RGB;
    config.output.is_external_memory = 1;
    config.output.u.RGBA =
        (WebPRGBABuffer){(uint8_t *)out->samples, (int)stride, stride * (size_t)out->height};
    code = WebPDecode(data.bytes, data.size, &config);
    if (code != VP8_STATUS_OK)
        return refusal(code);
    image_widen(out->samples, (const uint8_t *)out->samples, stride * (size_t)out->height);
    WebPDemuxer *chunks = WebPDemux(&data);
    *orientation = chunks ? find_orientation(chunks) : 1;
    WebPDemuxDelete(chunks);
    return OXP_OK;
}
