#include "base/signature.h"

#include "base/checked.h"
#include <string.h>
#include <strings.h>

static bool has_at(str bytes, size_t offset, const char *magic)
{
    size_t size = strlen(magic);
    return bytes.size >= offset + size && memcmp(bytes.data + offset, magic, size) == 0;
}

static bool begins_like(str text, const char *prefix)
{
    size_t size = strlen(prefix);
    return text.size >= size && strncasecmp(text.data, prefix, size) == 0;
}

static str skip_space(str text)
{
    while (text.size > 0 && text.data[0] && strchr(" \t\r\n", text.data[0]))
        text = (str){text.data + 1, text.size - 1};
    return text;
}

static signature text_signature(str text)
{
    if (has_at(text, 0, "\xef\xbb\xbf"))
        text = (str){text.data + 3, text.size - 3};
    text = skip_space(text);
    if (has_at(text, 0, "version https://git-lfs."))
        return SIGNATURE_LFS_POINTER;
    if (begins_like(text, "<!doctype html") || begins_like(text, "<html"))
        return SIGNATURE_HTML;
    if (has_at(text, 0, "{") || has_at(text, 0, "[")) {
        str inside = skip_space((str){text.data + 1, text.size - 1});
        if (inside.size > 0 && inside.data[0] && strchr("\"{}[]", inside.data[0]))
            return SIGNATURE_JSON;
    }
    return SIGNATURE_NONE;
}

static signature image_signature(str bytes)
{
    const char *b = bytes.data;
    if (has_at(bytes, 0, "BM") && bytes.size > 26 && !memcmp(b + 6, "\0\0\0", 4))
        return SIGNATURE_BMP;
    /* With a plus it is BigTIFF. */
    if (bytes.size > 8 && (!memcmp(b, "II*", 4) || !memcmp(b, "MM\0*", 4) || !memcmp(b, "II+", 4) ||
                           !memcmp(b, "MM\0+", 4)))
        return SIGNATURE_TIFF;
    if (has_at(bytes, 0, "RIFF") && has_at(bytes, 8, "WEBP"))
        return SIGNATURE_WEBP;
    if (bytes.size > 6 && b[0] == 'P' && b[1] >= '1' && b[1] <= '6' && (unsigned char)b[2] <= ' ') {
        str size = skip_space((str){b + 2, bytes.size - 2});
        if (size.size > 0 && size.data[0] && strchr("#123456789", size.data[0]))
            return SIGNATURE_NETPBM;
    }
    bool other = has_at(bytes, 0, "GIF87a") || has_at(bytes, 0, "GIF89a") ||
                 has_at(bytes, 4, "ftypheic") || has_at(bytes, 4, "ftypavif");
    return other ? SIGNATURE_OTHER_IMAGE : SIGNATURE_NONE;
}

bool signature_is_image(signature kind)
{
    return kind >= SIGNATURE_PNG && kind <= SIGNATURE_OTHER_IMAGE;
}

/* torch.save puts FOLDER/data.pkl first in its archive. */
static bool is_pytorch_archive(str bytes)
{
    if (bytes.size < 30)
        return false;
    size_t name_size = (unsigned char)bytes.data[26] | (size_t)(unsigned char)bytes.data[27] << 8;
    return str_has_suffix((str){bytes.data + 30, MIN(name_size, bytes.size - 30)}, "/data.pkl");
}

static bool is_pickle(str bytes)
{
    /* The older torch.save: a pickled magic number, and raw storages after the last pickle. */
    if (has_at(bytes, 0, "\x80\x02\x8a\x0a\x6c\xfc\x9c\x46"))
        return true;
    return bytes.size > 3 && bytes.data[0] == '\x80' && bytes.data[1] >= 2 && bytes.data[1] <= 5 &&
           bytes.data[bytes.size - 1] == '.';
}

signature signature_of(str bytes)
{
    if (bytes.size == 0)
        return SIGNATURE_EMPTY;
    if (has_at(bytes, 0, "\x93NUMPY"))
        return SIGNATURE_NPY;
    if (has_at(bytes, 0, "PK\x03\x04") || has_at(bytes, 0, "PK\x05\x06"))
        return is_pytorch_archive(bytes) ? SIGNATURE_PYTORCH : SIGNATURE_ZIP;
    if (has_at(bytes, 0, "\x89PNG\r\n\x1a\n"))
        return SIGNATURE_PNG;
    if (has_at(bytes, 0, "\x89HDF\r\n\x1a\n"))
        return SIGNATURE_HDF5;
    /* A header's length, which is below 2^32, and then the header. */
    if ((has_at(bytes, 8, "{\"") || has_at(bytes, 8, "{}")) && !memcmp(bytes.data + 4, "\0\0\0", 4))
        return SIGNATURE_SAFETENSORS;
    if (has_at(bytes, 0, "\xff\xd8\xff"))
        return SIGNATURE_JPEG;
    if (has_at(bytes, 0, "\x1f\x8b\x08"))
        return SIGNATURE_GZIP;
    if (has_at(bytes, 4, "TFL3"))
        return SIGNATURE_TFLITE;
    if (image_signature(bytes))
        return image_signature(bytes);
    return is_pickle(bytes) ? SIGNATURE_PICKLE : text_signature(bytes);
}

const char *signature_text(signature kind)
{
    static const char *const texts[] = {
        [SIGNATURE_NONE] = "of no known format",
        [SIGNATURE_EMPTY] = "empty",
        [SIGNATURE_NPY] = "a NumPy array",
        [SIGNATURE_ZIP] = "a zip archive",
        [SIGNATURE_SAFETENSORS] = "a safetensors file",
        [SIGNATURE_JSON] = "JSON text",
        [SIGNATURE_PNG] = "a PNG image",
        [SIGNATURE_JPEG] = "a JPEG image",
        [SIGNATURE_BMP] = "a BMP image",
        [SIGNATURE_WEBP] = "a WebP image",
        [SIGNATURE_TIFF] = "a TIFF image",
        [SIGNATURE_NETPBM] = "a PPM image",
        [SIGNATURE_OTHER_IMAGE] = "a GIF, HEIC or AVIF image; convert it to PNG",
        [SIGNATURE_LFS_POINTER] = "a Git LFS pointer; fetch the real file with `git lfs pull`",
        [SIGNATURE_HTML] = "an HTML page; the download may have failed",
        [SIGNATURE_PYTORCH] = "a PyTorch checkpoint",
        [SIGNATURE_PICKLE] = "a Python pickle",
        [SIGNATURE_TFLITE] = "a TensorFlow Lite model",
        [SIGNATURE_HDF5] = "an HDF5 file",
        [SIGNATURE_GZIP] = "compressed with gzip; unpack it first",
    };
    return texts[kind];
}
