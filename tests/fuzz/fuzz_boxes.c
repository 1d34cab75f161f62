/* COCO's and YOLO's labels, and any numbers as a detector's outputs. */
#include "detect/head.h"
#include "eval/box_labels.h"
#include "io/formats.h"
#include "target.h"

static oxp_status decode(arena *memory, oxp_tensor *const *outputs, size_t count, size_t choice)
{
    static const str names[] = {{"boxes", 5}, {"other", 5}};
    head_hints hints = {(head_kind)(choice % 7), .certain = choice % 2};
    detector_head head = head_recognise(&(head_outputs){outputs, names, count}, &hints);
    detections found;
    box_agreement agreement;
    bool readable;
    if (!head.kind)
        return OXP_OK;
    OXP_TRY(head_decode(&found, &readable, memory, &head, outputs, 0.1));
    OXP_TRY(boxes_agree(&agreement, memory, &found, &found, 0.25));
    expect(agreement.matched <= agreement.boxes, "no more boxes are matched than there are");
    return OXP_OK;
}

static oxp_status as_outputs(arena *memory, block *file)
{
    int64_t width = 4 + (int64_t)(file->size % 5), rows = MIN((int64_t)file->size / 2 / width, 64);
    oxp_tensor *outputs[2] = {NULL};
    oxp_status status = OXP_OK;
    for (int64_t i = 0; i < 2 && !status; i++)
        status = tensor_view(&outputs[i], file, file->data, DT_FLOAT16, FORM_STORED, 3,
                             (int64_t[]){1, rows, i ? 1 + (int64_t)(file->size % 3) : width});
    for (size_t count = 1; count <= 2 && !status; count++)
        status = decode(memory, outputs, count, file->size / 5);
    tensor_unref(outputs[0]);
    tensor_unref(outputs[1]);
    return status;
}

static oxp_status exercise(block *file)
{
    arena memory = {0};
    image_labels yolo = {0};
    coco_labels coco;
    tolerate(yolo_labels_read(&yolo, &memory, block_bytes(file), (int64_t[]){48, 64}));
    tolerate(as_outputs(&memory, file));
    text_is_coco(block_bytes(file));
    oxp_status status = coco_read(&coco, &memory, block_bytes(file), &(class_list){0});
    if (!status)
        coco_find(&coco, str_of("x/a/b.png"));
    arena_free(&memory);
    return status;
}
