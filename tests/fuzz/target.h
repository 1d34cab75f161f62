/* What every libFuzzer target shares. A target defines `exercise`; `make fuzz` runs them. */
#ifndef OXP_TESTS_FUZZ_TARGET_H
#define OXP_TESTS_FUZZ_TARGET_H

#include "allocations.h"
#include "base/block.h"
#include "base/buffer.h"
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

/* Larger requests fail, so that a file that asks for much costs little time. */
#define LARGEST_ALLOCATION ((size_t)1 << 19)

/* May refuse the file, with an error of one line. */
static oxp_status exercise(block *file);

static inline void expect(bool holds, const char *rule)
{
    if (holds)
        return;
    fprintf(stderr, "broken rule: %s\n", rule);
    abort();
}

static inline void tolerate(oxp_status status)
{
    if (status) {
        const char *message = oxp_error_message(status);
        expect(*message && !strchr(message, '\n'), "an error is one line");
    }
    oxp_error_free(status);
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    block *file;
    expect(!block_wrap(&file, (void *)data, size, NULL, NULL), "there is memory");
    allocations.largest = LARGEST_ALLOCATION;
    tolerate(exercise(file));
    allocations.largest = 0;
    expect(atomic_load(&file->references) == 1, "nothing keeps the file");
    block_unref(file);
    return 0;
}

#endif
