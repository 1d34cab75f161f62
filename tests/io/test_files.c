/* What the end-to-end tests cannot reach, and every reader on damaged copies of a good file, which
 * is for the sanitizers to judge. */
#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>
#include <stdio.h>

#include <cmocka.h>
#include <jpeglib.h>

#include "base/random.h"
#include "base/wire.h"
#include "eval/lists.h"
#include "io/folder.h"
#include "io/keys.h"
#include "io/npy.h"
#include "io/pb.h"
#include "io/preprocess.h"
#include "io/unicode.h"
#include "tensor/proto.h"
#include <onnxprobe/tensor.h>
#include <png.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define DAMAGED_COPIES 1500

static void ok(oxp_status status)
{
    if (status)
        fail_msg("%s", oxp_error_message(status));
}

static void refused(oxp_status status, const char *cause)
{
    if (!status || !strstr(oxp_error_message(status), cause))
        fail_msg("\"%s\" should say \"%s\"", status ? oxp_error_message(status) : "", cause);
    oxp_error_free(status);
}

static const int16_t numbers[] = {1, -2, 3, -4, 5, -6};

static oxp_tensor *wrapped(const char *type, int rank, const int64_t *dims, size_t size)
{
    oxp_tensor *t;
    ok(oxp_tensor_wrap(&t, type, rank, dims, numbers, size, NULL, NULL));
    return t;
}

static oxp_status serve_block(block **out, void *context, str location)
{
    assert_true(str_is(location, "weights.bin"));
    *out = context;
    return OXP_OK;
}

static void external_data_stays_in_its_file(void **state)
{
    (void)state;
    block *file;
    ok(block_wrap(&file, (void *)numbers, sizeof numbers, NULL, NULL));
    oxp_tensor *pair = wrapped("int16", 1, (int64_t[]){2}, 4);
    const proto_source source = {NULL, serve_block, file};
    const uint64_t offsets[] = {8, 9, INT64_MAX, UINT64_MAX};
    const char *const causes[] = {NULL, "too short", "too short", "not a byte count"};
    for (size_t i = 0; i < COUNT_OF(offsets); i++) {
        buffer b = {0};
        tensor_to_proto_external(&b, str_of("w"), pair, str_of("weights.bin"), offsets[i]);
        oxp_tensor *t;
        proto_header header;
        oxp_status status = tensor_from_proto(&t, &header, buffer_str(&b), &source);
        assert_true(header.external && str_is(header.name, "w"));
        if (causes[i])
            refused(status, causes[i]);
        else
            assert_ptr_equal(t->data, &numbers[4]);
        tensor_unref(t);
        buffer_free(&b);
    }
    tensor_unref(pair);
    block_unref(file);
}

static void typed_values_may_come_one_at_a_time(void **state)
{
    (void)state;
    buffer b = {0};
    wire_put_float(&b, 4, 1.5F);
    wire_put_bytes(&b, 4, (str){(const char *)(float[]){2.5F, 3.5F}, 8});
    wire_put_int(&b, 1, 3);
    wire_put_int(&b, 2, DT_FLOAT32);
    oxp_tensor *t;
    ok(tensor_from_proto(&t, NULL, buffer_str(&b), &(proto_source){0}));
    assert_memory_equal(t->data, ((float[]){1.5F, 2.5F, 3.5F}), 12);
    tensor_unref(t);
    buffer_free(&b);
}

static void put_sparse(buffer *b, int64_t size)
{
    oxp_tensor *vector = wrapped("int16", 1, (int64_t[]){1}, 2);
    for (uint32_t field = 1; field <= 2; field++) {
        size_t opened = wire_open(b, field);
        ok(tensor_to_proto(b, str_of("s"), vector));
        wire_close(b, opened);
    }
    wire_put_int(b, 3, size);
    tensor_unref(vector);
}

static void sparse_tensors_are_bounded(void **state)
{
    (void)state;
    const int64_t sizes[] = {1, (int64_t)1 << 39};
    const char *const causes[] = {"outside the shape", "GiB when dense"};
    for (size_t i = 0; i < COUNT_OF(sizes); i++) {
        buffer b = {0};
        oxp_tensor *t;
        put_sparse(&b, sizes[i]);
        refused(tensor_from_sparse_proto(&t, NULL, buffer_str(&b), &(proto_source){0}), causes[i]);
        buffer_free(&b);
    }
}

static void count_call(void *context)
{
    ++*(int *)context;
}

static void wrapped_memory_is_released_once_and_last(void **state)
{
    (void)state;
    int calls = 0;
    oxp_tensor *t;
    refused(oxp_tensor_wrap(&t, "int16", 1, (int64_t[]){6}, numbers, 11, count_call, &calls), "12");
    ok(oxp_tensor_wrap(&t, "int16", 1, (int64_t[]){6}, numbers, 12, count_call, &calls));
    const void *data;
    size_t size;
    oxp_tensor *keeper;
    ok(oxp_tensor_data(&data, &size, &keeper, t));
    assert_ptr_equal(data, numbers);
    oxp_tensor_free(t);
    assert_int_equal(calls, 0);
    oxp_tensor_free(keeper);
    assert_int_equal(calls, 1);
}

static void names_sort_naturally(void **state)
{
    (void)state;
    const char *const names[] = {"0", "00", "1", "a", "a/z", "a01", "a1", "a1b", "a2", "a10", "ab"};
    for (size_t i = 0; i < COUNT_OF(names); i++)
        for (size_t k = 0; k < COUNT_OF(names); k++)
            assert_int_equal(natural_compare(names[i], names[k]) < 0, i < k);
}

static void free_data(block *b)
{
    free(b->data);
}

/* The good file must be read, and some of the copies refused. Each copy is an allocation of its
 * exact size, so that a read past its end shows. */
static void read_damaged(str good, oxp_status (*read_file)(block *file))
{
    rng random = {1};
    size_t refusals = 0;
    for (size_t round = 0; round < DAMAGED_COPIES; round++) {
        size_t size = round % 5 == 4 ? 1 + rng_next(&random) % good.size : good.size;
        unsigned char *bytes = malloc(size);
        if (!bytes)
            abort();
        memcpy(bytes, good.data, size);
        for (size_t i = 0; i < round % 4; i++) {
            uint64_t draw = rng_next(&random);
            unsigned char borrowed = (unsigned char)good.data[(draw >> 32) % size];
            bytes[draw % size] = draw >> 63 ? (unsigned char)(draw >> 32) : borrowed;
        }
        block *file;
        ok(block_wrap(&file, bytes, size, free_data, NULL));
        oxp_status status = read_file(file);
        if (round == 0)
            ok(status);
        refusals += status != OXP_OK;
        oxp_error_free(status);
        block_unref(file);
    }
    assert_true(refusals > 0);
}

static oxp_status read_npy(block *file)
{
    oxp_tensor *t;
    OXP_TRY(npy_read(&t, file, block_bytes(file)));
    assert_true(tensor_equal(t, t));
    tensor_unref(t);
    return OXP_OK;
}

static oxp_status read_pb(block *file)
{
    oxp_tensor *t;
    str name;
    OXP_TRY(pb_read_any(&t, &name, file));
    assert_true(tensor_equal(t, t));
    tensor_unref(t);
    return OXP_OK;
}

static oxp_status read_archive(block *file)
{
    oxp_tensors *arrays;
    oxp_tensors *values;
    ok(tensor_set_new(&arrays));
    ok(tensor_set_new(&values));
    char first = *(const char *)file->data;
    oxp_status status = first == 'P'   ? npz_read(arrays, file)
                        : first == '[' ? polygraphy_read(arrays, file, NULL)
                                       : safetensors_read(arrays, file);
    if (!status)
        status = keys_read(values, arrays);
    tensor_set_free(arrays);
    tensor_set_free(values);
    return status;
}

static void damage_written(const char *ending, const oxp_tensor *value,
                           oxp_status (*read_file)(block *file))
{
    char path[64];
    snprintf(path, sizeof path, "test_files_%d%s", (int)getpid(), ending);
    tensor_writer *writer;
    block *file;
    ok(tensor_writer_open(&writer, path, ROLE_INPUT));
    ok(tensor_writer_add(writer, str_of("x"), value, false));
    ok(tensor_writer_commit(writer));
    ok(block_map_file(&file, path));
    unlink(path);
    read_damaged(block_bytes(file), read_file);
    block_unref(file);
}

static void damaged_tensor_files(void **state)
{
    (void)state;
    oxp_tensor *parts[5] = {wrapped("int16", 1, (int64_t[]){2}, 4), NULL,
                            wrapped("int4", 2, (int64_t[]){3, 3}, 9)};
    ok(oxp_tensor_from_strings(&parts[1], 1, (int64_t[]){2}, (const char *[]){"a", "\xc3\xa9"},
                               (size_t[]){1, 2}));
    ok(oxp_tensor_from_items(&parts[3], OXP_KIND_MAP, (const oxp_tensor *[]){parts[1], parts[0]},
                             2));
    ok(oxp_tensor_from_items(&parts[4], OXP_KIND_SEQUENCE, (const oxp_tensor *[]){parts[3]}, 1));
    for (size_t i = 0; i < COUNT_OF(parts); i++) {
        damage_written(".pb", parts[i], read_pb);
        if (parts[i]->kind == KIND_TENSOR)
            damage_written(".npy", parts[i], read_npy);
    }
    damage_written(".npz", parts[4], read_archive);
    damage_written(".json", parts[4], read_archive);
    damage_written(".safetensors", parts[0], read_archive);
    for (size_t i = 0; i < COUNT_OF(parts); i++)
        tensor_unref(parts[i]);
    const char fortran[] =
        "\x93NUMPY\1\0\x36\0{'descr':'>U1','fortran_order':True,'shape':(2,1,2)} \n"
        "\0\0\0a\0\0\0b\0\0\0c\0\0\0d";
    read_damaged((str){fortran, sizeof fortran - 1}, read_npy);
}

static oxp_status read_image(block *file)
{
    image picture;
    OXP_TRY(image_decode(&picture, block_bytes(file)));
    image_options how = {.letterbox = file->size % 2, .filter = FILTER_LANCZOS};
    image_recipe recipe;
    oxp_tensor *t;
    ok(image_recipe_make(&recipe, &how, DT_UINT8, 3, (int64_t[]){5, 9, 4}));
    ok(image_to_tensor(&t, NULL, &picture, &recipe));
    assert_int_equal(t->count, 5 * 9 * 4);
    tensor_unref(t);
    image_free(&picture);
    return OXP_OK;
}

static void damaged_images(void **state)
{
    (void)state;
    unsigned char pixels[8 * 8 * 3];
    for (size_t i = 0; i < sizeof pixels; i++)
        pixels[i] = (unsigned char)rng_mix(i);
    char png[1024];
    png_alloc_size_t png_size = sizeof png;
    png_image header = {
        .version = PNG_IMAGE_VERSION, .width = 8, .height = 8, .format = PNG_FORMAT_RGB};
    assert_true(png_image_write_to_memory(&header, png, &png_size, 0, pixels, 0, NULL));
    read_damaged((str){png, png_size}, read_image);

    struct jpeg_error_mgr errors;
    struct jpeg_compress_struct encoder = {.err = jpeg_std_error(&errors)};
    unsigned char *jpeg = NULL;
    unsigned long jpeg_size = 0;
    jpeg_create_compress(&encoder);
    jpeg_mem_dest(&encoder, &jpeg, &jpeg_size);
    encoder.image_width = encoder.image_height = 8;
    encoder.input_components = 3;
    encoder.in_color_space = JCS_RGB;
    jpeg_set_defaults(&encoder);
    jpeg_start_compress(&encoder, TRUE);
    const JOCTET turned[] = "Exif\0\0MM\0*\0\0\0\x08\0\1\1\x12\0\3\0\0\0\1\0\6\0";
    jpeg_write_marker(&encoder, JPEG_APP0 + 1, turned, sizeof turned);
    for (size_t y = 0; y < 8; y++)
        jpeg_write_scanlines(&encoder, (JSAMPROW[]){pixels + y * 8 * 3}, 1);
    jpeg_finish_compress(&encoder);
    read_damaged((str){(const char *)jpeg, jpeg_size}, read_image);
    jpeg_destroy_compress(&encoder);
    free(jpeg);
}

static oxp_status find_short_names(const char **path, void *context, str name)
{
    (void)context;
    *path = name.size == 5 ? "found" : NULL;
    return OXP_OK;
}

static oxp_status read_lists(block *file)
{
    arena memory = {0};
    list_source source = {"list", .find = find_short_names};
    label_list labels;
    class_list classes;
    oxp_status status = text_decode(&source.text, &memory, block_bytes(file));
    if (!status) {
        oxp_error_free(list_of_labels(&labels, &memory, source.text, 2));
        oxp_error_free(list_of_classes(&classes, &memory, source.text));
        status = list_of_files(&labels, &memory, &source);
    }
    arena_free(&memory);
    return status;
}

static void damaged_lists(void **state)
{
    (void)state;
    read_damaged(str_of("title\r\nid,file,label\r\n0,\"a\"\".png\",3\r\n1,b.png,\xef\xbc\x93\n"),
                 read_lists);
    read_damaged(str_of("# all\nb.png big cat\n'x''y.png'\tdog\n\n"), read_lists);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(external_data_stays_in_its_file),
        cmocka_unit_test(typed_values_may_come_one_at_a_time),
        cmocka_unit_test(sparse_tensors_are_bounded),
        cmocka_unit_test(wrapped_memory_is_released_once_and_last),
        cmocka_unit_test(names_sort_naturally),
        cmocka_unit_test(damaged_tensor_files),
        cmocka_unit_test(damaged_images),
        cmocka_unit_test(damaged_lists),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
