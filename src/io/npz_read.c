#include "io/formats.h"
#include "io/npy.h"
#include <string.h>
#include <zip.h>
#include <zlib.h>

/* What the compressed members of one archive may unpack to (docs/reference/limits.md). */
#define MAX_UNPACKED_BYTES ((uint64_t)1 << 35)
#define MAX_DEFLATE_RATIO 1032
#define CHECKSUM_STEP ((size_t)1 << 24)

/* libzip reads the mapping through this. It does not tell where a member's bytes begin, but the
 * position after it has read the first of them does. */
typedef struct archive {
    block *file;
    size_t position;
    zip_error_t error;
    zip_t *zip;
    uint64_t unpacked;
} archive;

static zip_int64_t serve(void *context, void *data, zip_uint64_t size, zip_source_cmd_t command)
{
    archive *a = context;
    switch (command) {
    case ZIP_SOURCE_SUPPORTS:
        return ZIP_SOURCE_SUPPORTS_SEEKABLE;
    case ZIP_SOURCE_READ:
        size = MIN(size, a->file->size - a->position);
        memcpy(data, (const char *)a->file->data + a->position, size);
        a->position += size;
        return (zip_int64_t)size;
    case ZIP_SOURCE_SEEK: {
        zip_int64_t to =
            zip_source_seek_compute_offset(a->position, a->file->size, data, size, &a->error);
        if (to < 0)
            return -1;
        a->position = (size_t)to;
        return 0;
    }
    case ZIP_SOURCE_TELL:
        return (zip_int64_t)a->position;
    case ZIP_SOURCE_STAT: {
        zip_stat_t *stat = data;
        zip_stat_init(stat);
        stat->size = a->file->size;
        stat->valid = ZIP_STAT_SIZE;
        return sizeof *stat;
    }
    case ZIP_SOURCE_ERROR:
        return zip_error_to_data(&a->error, data, size);
    default:
        return 0;
    }
}

static oxp_status zip_failure(zip_error_t *error)
{
    switch (zip_error_code_zip(error)) {
    case ZIP_ER_MEMORY:
        return error_memory();
    case ZIP_ER_NOZIP:
        return error_new(OXP_E_FORMAT,
                         "the archive is cut short: its table of contents is missing");
    case ZIP_ER_NOPASSWD:
        return error_new(OXP_E_UNSUPPORTED, "the archive is encrypted");
    default:
        return error_new(OXP_E_FORMAT, "the archive is damaged (%s)", zip_error_strerror(error));
    }
}

static oxp_status wrong_size(void)
{
    return error_new(OXP_E_FORMAT, "the archive is damaged: a member has not the size it declares");
}

/* A flipped bit would pass for a fault in the model. The pages are not kept in memory for this. */
static oxp_status verify_checksum(const block *file, str bytes, uint32_t expected)
{
    uLong checksum = 0;
    for (size_t at = 0; at < bytes.size; at += CHECKSUM_STEP) {
        size_t size = MIN(CHECKSUM_STEP, bytes.size - at);
        checksum = crc32(checksum, (const Bytef *)bytes.data + at, (uInt)size);
        if (file->size > 4 * CHECKSUM_STEP)
            block_evict(file, bytes.data + at, size);
    }
    if (checksum != expected)
        return error_new(OXP_E_FORMAT, "the archive is damaged: a checksum is wrong");
    return OXP_OK;
}

static oxp_status map_member(oxp_tensor **out, archive *a, zip_file_t *member,
                             const zip_stat_t *stat)
{
    char first;
    if (zip_fread(member, &first, 1) != 1 || stat->size > a->file->size - (a->position - 1))
        return wrong_size();
    str bytes = {(const char *)a->file->data + a->position - 1, stat->size};
    OXP_TRY(verify_checksum(a->file, bytes, stat->crc));
    return npy_read(out, a->file, bytes);
}

static oxp_status read_whole(block *into, zip_file_t *member)
{
    zip_int64_t got = zip_fread(member, into->data, into->size);
    /* libzip verifies the checksum when it meets the end. */
    char extra;
    zip_int64_t more = got < 0 ? -1 : zip_fread(member, &extra, 1);
    if (more < 0)
        return zip_failure(zip_file_get_error(member));
    return (size_t)got == into->size && more == 0 ? OXP_OK : wrong_size();
}

static oxp_status unpack_member(oxp_tensor **out, archive *a, zip_file_t *member,
                                const zip_stat_t *stat)
{
    if (stat->comp_method == ZIP_CM_DEFLATE &&
        stat->size / MAX_DEFLATE_RATIO > MIN(stat->comp_size, a->file->size))
        return wrong_size();
    if (stat->size > MAX_UNPACKED_BYTES - a->unpacked)
        return error_new(OXP_E_LIMIT,
                         "the archive unpacks to more than %d GiB; save it without "
                         "compression",
                         (int)(MAX_UNPACKED_BYTES >> 30));
    a->unpacked += stat->size;
    block *bytes;
    OXP_TRY(block_new(&bytes, NULL, stat->size));
    oxp_status status = read_whole(bytes, member);
    if (!status)
        status = npy_read(out, bytes, block_bytes(bytes));
    block_unref(bytes);
    return status;
}

static oxp_status read_member(oxp_tensor **out, archive *a, const zip_stat_t *stat)
{
    zip_file_t *member = zip_fopen_index(a->zip, stat->index, 0);
    if (!member)
        return zip_failure(zip_get_error(a->zip));
    oxp_status status = stat->comp_method == ZIP_CM_STORE && stat->size > 0
                            ? map_member(out, a, member, stat)
                            : unpack_member(out, a, member, stat);
    zip_fclose(member);
    return status;
}

static oxp_status read_members(oxp_tensors *out, archive *a)
{
    zip_int64_t count = zip_get_num_entries(a->zip, 0);
    for (zip_int64_t i = 0; i < count; i++) {
        zip_stat_t stat;
        if (zip_stat_index(a->zip, (zip_uint64_t)i, ZIP_FL_ENC_RAW, &stat) != 0)
            return zip_failure(zip_get_error(a->zip));
        str key = str_of(stat.name);
        /* Folders, and what macOS adds, are in archives that were zipped from a folder. */
        if (str_has_suffix(key, "/") || str_starts_with(key, "__MACOSX/") ||
            str_has_suffix(key, ".DS_Store"))
            continue;
        if (str_has_suffix(key, ".npy"))
            key.size -= strlen(".npy");
        oxp_tensor *t = NULL;
        OXP_TRY(error_context(read_member(&t, a, &stat), "\"%.*s\"", STR_ARG(key)));
        OXP_TRY(tensor_set_give(out, key, t));
    }
    return OXP_OK;
}

oxp_status npz_read(oxp_tensors *out, block *file)
{
    archive a = {.file = file};
    zip_error_t error;
    zip_error_init(&error);
    zip_error_init(&a.error);
    zip_source_t *source = zip_source_function_create(serve, &a, &error);
    a.zip = source ? zip_open_from_source(source, ZIP_RDONLY, &error) : NULL;
    oxp_status status = a.zip ? read_members(out, &a) : zip_failure(&error);
    if (a.zip)
        zip_discard(a.zip);
    else
        zip_source_free(source);
    zip_error_fini(&error);
    zip_error_fini(&a.error);
    return status;
}
