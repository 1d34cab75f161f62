/* libzip writes nothing until an archive is closed, so it cannot stream. Members are stored, with
 * zip64 sizes whether they need them or not. The layout is that of PKWARE's APPNOTE, 4.3. */
#include "io/formats.h"
#include "io/npy.h"
#include "io/unicode.h"
#include <string.h>
#include <zlib.h>

#define ZIP64_VERSION 45
#define MADE_ON_UNIX 0x300
#define FLAG_UTF8 0x800
#define JANUARY_1980 0x21
#define SEE_ZIP64 0xffffffffU
#define EXTRA_ZIP64 1
#define EXTRA_ALIGNMENT 0xd935 /* as Android's zipalign marks its padding */
#define ALIGNMENT 64
#define LOCAL_HEADER_SIZE 30
#define MAX_KEY_SIZE (0xffff - 4)

typedef struct member {
    str key;
    uint32_t checksum;
    uint64_t size, offset;
} member;

static void put(buffer *b, size_t size, uint64_t value)
{
    for (size_t i = 0; i < size; i++)
        buffer_putc(b, (char)(value >> (8 * i)));
}

/* The fields that a member's two headers share. */
static void put_description(buffer *b, const member *m, size_t extra_size)
{
    put(b, 2, ZIP64_VERSION);
    put(b, 2, utf8_count(NULL, m->key) ? FLAG_UTF8 : 0);
    put(b, 2, 0); /* stored */
    put(b, 2, 0); /* at midnight, so that equal tensors make equal files */
    put(b, 2, JANUARY_1980);
    put(b, 4, m->checksum);
    put(b, 4, SEE_ZIP64);
    put(b, 4, SEE_ZIP64);
    put(b, 2, m->key.size + strlen(".npy"));
    put(b, 2, extra_size);
}

static void put_name_and_sizes(buffer *b, const member *m, size_t zip64_size)
{
    buffer_add(b, m->key.data, m->key.size);
    buffer_puts(b, ".npy");
    put(b, 2, EXTRA_ZIP64);
    put(b, 2, zip64_size);
    put(b, 8, m->size);
    put(b, 8, m->size);
}

/* Padded, so that the elements are aligned when the file is mapped. */
static void put_local_header(buffer *b, const member *m)
{
    size_t extra_size = 20 + 6;
    size_t end = m->offset + LOCAL_HEADER_SIZE + m->key.size + strlen(".npy") + extra_size;
    size_t padding = (ALIGNMENT - end % ALIGNMENT) % ALIGNMENT;
    buffer_puts(b, "PK\3\4");
    put_description(b, m, extra_size + padding);
    put_name_and_sizes(b, m, 16);
    put(b, 2, EXTRA_ALIGNMENT);
    put(b, 2, 2 + padding);
    put(b, 2, ALIGNMENT);
    while (padding-- > 0)
        buffer_putc(b, 0);
}

static void put_central_header(buffer *b, const member *m)
{
    buffer_puts(b, "PK\1\2");
    put(b, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put_description(b, m, 28);
    put(b, 6, 0); /* no comment, the first disk, binary */
    put(b, 4, 0100644U << 16);
    put(b, 4, SEE_ZIP64);
    put_name_and_sizes(b, m, 24);
    put(b, 8, m->offset);
}

static oxp_status begin(tensor_writer *w)
{
    w->state = arena_alloc(&w->memory, 1, sizeof(buffer));
    return w->state ? OXP_OK : error_memory();
}

static oxp_status write_member(tensor_writer *w, str key, const npy_file *array)
{
    member m = {key, .size = array->head.size + array->body.size, .offset = out_file_size(w->file)};
    m.checksum = (uint32_t)crc32_z(0, (const Bytef *)array->head.data, array->head.size);
    if (array->body.size > 0)
        m.checksum =
            (uint32_t)crc32_z(m.checksum, (const Bytef *)array->body.data, array->body.size);
    put_central_header(w->state, &m);
    buffer head = {0};
    put_local_header(&head, &m);
    buffer_add(&head, array->head.data, array->head.size);
    oxp_status status = out_file_write_buffer(w->file, &head);
    buffer_free(&head);
    return status ? status : out_file_write(w->file, array->body.data, array->body.size);
}

static oxp_status add(tensor_writer *w, str key, const oxp_tensor *t, bool optional)
{
    (void)optional;
    if (key.size > MAX_KEY_SIZE || (key.size && memchr(key.data, 0, key.size)))
        return error_new(OXP_E_UNSUPPORTED,
                         "a name in a .npz file cannot hold a NUL or be longer "
                         "than %d bytes; write a folder instead",
                         MAX_KEY_SIZE);
    npy_file array;
    oxp_status status = npy_encode(&array, w->cache, t);
    if (!status)
        status = write_member(w, key, &array);
    npy_file_free(&array);
    return status;
}

static void put_zip64_end(buffer *b, uint64_t count, uint64_t size, uint64_t offset)
{
    buffer_puts(b, "PK\6\6");
    put(b, 8, 44); /* the bytes that follow in this record */
    put(b, 2, MADE_ON_UNIX | ZIP64_VERSION);
    put(b, 2, ZIP64_VERSION);
    put(b, 8, 0); /* disk numbers */
    put(b, 8, count);
    put(b, 8, count);
    put(b, 8, size);
    put(b, 8, offset);

    buffer_puts(b, "PK\6\7");
    put(b, 4, 0);
    put(b, 8, offset + size);
    put(b, 4, 1); /* disks */
}

static oxp_status finish(tensor_writer *w)
{
    buffer *directory = w->state;
    uint64_t offset = out_file_size(w->file);
    uint64_t size = directory->size;
    /* NumPy knows an empty archive by the last record coming first. */
    if (w->count > 0)
        put_zip64_end(directory, w->count, size, offset);
    buffer_puts(directory, "PK\5\6");
    put(directory, 4, 0); /* disk numbers */
    put(directory, 2, MIN(w->count, 0xffff));
    put(directory, 2, MIN(w->count, 0xffff));
    put(directory, 4, MIN(size, SEE_ZIP64));
    put(directory, 4, MIN(offset, SEE_ZIP64));
    put(directory, 2, 0); /* no comment */
    return out_file_write_buffer(w->file, directory);
}

static void release(tensor_writer *w)
{
    buffer_free(w->state);
}

const writer_format npz_format = {
    ".npz", .archive = true, .begin = begin, .add = add, .finish = finish, .release = release,
};
