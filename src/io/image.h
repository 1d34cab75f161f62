/* Image files as pixels, decoded and converted as Pillow does it. */
#ifndef OXP_IO_IMAGE_H
#define OXP_IO_IMAGE_H

#include "base/buffer.h"

#define MAX_IMAGE_PIXELS ((int64_t)1 << 27)

/* Rows of interleaved samples: grey, RGB or RGBA. Start from {0}. */
typedef struct image {
    int64_t height, width;
    int channels;
    int white; /* 255 or 65535 */
    uint16_t *samples;
} image;

/* Upright, by its EXIF orientation. The error does not name the file. */
OXP_CHECKED oxp_status image_decode(image *out, str bytes);
/* The samples are not set. */
OXP_CHECKED oxp_status image_new(image *out, int64_t height, int64_t width, int channels,
                                 int white);
/* Alpha is dropped, not blended, and is opaque where it is added. */
OXP_CHECKED oxp_status image_with_channels(image *out, const image *from, int channels);
void image_free(image *picture);

/* Adds a PNG file of 8-bit RGB pixels to `out`. A failure sticks in the buffer. */
void encode_png(buffer *out, const uint8_t *pixels, int64_t height, int64_t width);

/* Whether the name ends as an image's does, even in a format that cannot be decoded here. */
bool has_image_ending(str name);

/* For the decoders. `out` may hold samples after a failure. */
OXP_CHECKED oxp_status decode_png(image *out, int *orientation, str bytes);
OXP_CHECKED oxp_status decode_jpeg(image *out, int *orientation, str bytes);
OXP_CHECKED oxp_status decode_bmp(image *out, int *orientation, str bytes);
OXP_CHECKED oxp_status decode_webp(image *out, int *orientation, str bytes);
OXP_CHECKED oxp_status decode_tiff(image *out, int *orientation, str bytes);
OXP_CHECKED oxp_status decode_netpbm(image *out, int *orientation, str bytes);
/* Both may begin at the same address. */
void image_widen(uint16_t *to, const uint8_t *from, size_t count);
/* 1 to 8, from EXIF data that begins with its TIFF header. */
int exif_orientation(str exif);

#endif
