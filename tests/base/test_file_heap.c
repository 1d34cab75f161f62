/* The heap's pages are replaced by huge ones as it grows, while its blocks are in use. */
#include "base/checked.h"
#include "base/file_heap.h"
#include "os/mapping.h"
#include "os/memory.h"

#include <setjmp.h>
#include <stdarg.h>
#include <string.h>

#include <cmocka.h>

/* Within a huge page, across one, past the first segment, and back in that. */
static const size_t SIZES[] = {4000, 3 << 20, 100, (5 << 20) + 1, 65 << 20, 1 << 20, 58 << 20};

static void assert_filled(const char *block, size_t size, size_t number)
{
    assert_int_equal(block[0], number + 1);
    assert_true(memcmp(block, block + 1, size - 1) == 0);
}

static void blocks_keep_their_bytes_for_every_reader(void **state)
{
    (void)state;
    file_heap heap = {os_memory_file("heap")};
    char *blocks[COUNT_OF(SIZES)];
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        blocks[i] = file_heap_take(&heap, SIZES[i]);
        assert_non_null(blocks[i]);
        memset(blocks[i], (int)i + 1, SIZES[i]);
    }
    for (size_t i = 0; i < COUNT_OF(SIZES); i++) {
        heap_segment segment;
        assert_true(file_heap_hold(&segment, &heap, blocks[i]));
        assert_filled(blocks[i], SIZES[i], i);
        const char *view = os_map(heap.file, segment.start, segment.size, OS_MAP_SHARED);
        assert_non_null(view);
        assert_filled(view + (blocks[i] - segment.memory), SIZES[i], i);
        os_unmap(view, segment.size);
    }
    file_heap_free(&heap);
}

static void a_small_heap_takes_no_huge_page(void **state)
{
    (void)state;
    file_heap heap = {os_memory_file("heap")};
    assert_non_null(file_heap_take(&heap, OS_HUGE_PAGE / 2));
    assert_int_equal(heap.huge_until, 0);
    assert_non_null(file_heap_take(&heap, OS_HUGE_PAGE / 2));
    assert_true(heap.huge_until == 2 * OS_HUGE_PAGE || heap.huge_until == UINT64_MAX);
    file_heap_free(&heap);
}

int main(void)
{
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(blocks_keep_their_bytes_for_every_reader),
        cmocka_unit_test(a_small_heap_takes_no_huge_page),
    };
    return cmocka_run_group_tests(tests, NULL, NULL);
}
