/* The library's side of the memory that it shares with one worker. */
#ifndef OXP_ENGINE_REMOTE_SHARED_MEMORY_H
#define OXP_ENGINE_REMOTE_SHARED_MEMORY_H

#include "engine/remote/protocol.h"
#include "os/file.h"

/* Results keep it alive past shared_memory_free, and may be dropped on any thread. */
typedef struct shared_memory shared_memory;

OXP_CHECKED oxp_status shared_memory_new(shared_memory **out);
void shared_memory_free(shared_memory *shared);
os_file shared_memory_outbox(const shared_memory *shared);
os_file shared_memory_heap(const shared_memory *shared);

/* Appends to the outbox. The first bytes of a request go to its start. */
OXP_CHECKED oxp_status shared_memory_post(shared_memory *shared, str bytes);
/* Adds a tensor to a request. One that this worker computed is not copied. */
OXP_CHECKED oxp_status shared_memory_put(shared_memory *shared, buffer *request, uint32_t number,
                                         const oxp_tensor *tensor);
/* Tells the worker how long the outbox is, and which results are no longer held. */
OXP_CHECKED oxp_status shared_memory_seal(shared_memory *shared, buffer *request);
/* Empties the outbox, for the next request. */
void shared_memory_rewind(shared_memory *shared);
OXP_CHECKED oxp_status shared_memory_get(oxp_tensor **out, shared_memory *shared, str message);

#endif
