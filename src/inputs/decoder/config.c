#include "inputs/decoder/config.h"

#include "base/file.h"
#include "base/words.h"
#include "io/folder.h"
#include "io/json_text.h"
#include "io/unicode.h"
#include <string.h>

oxp_status model_home(const char **out, arena *memory, const oxp_model *model)
{
    bool in_file = model->file && model->file->path;
    *out = in_file ? path_folder(memory, model->path) : NULL;
    return *out || !in_file ? OXP_OK : error_memory();
}

oxp_status file_beside(const char **out, arena *memory, const char *folder, const char *name)
{
    *out = NULL;
    for (int up = 0; folder && up < 2 && !*out; up++) {
        const char *path = arena_printf(memory, "%s/%s%s", folder, up ? "../" : "", name);
        if (!path)
            return error_memory();
        *out = path_exists(path) && !path_is_folder(path) ? path : NULL;
    }
    return OXP_OK;
}

/* The first of `keys` that holds a size. */
static int64_t size_at(const json_t *object, const char *keys)
{
    for (str key; words_next(&key, &keys);) {
        const json_t *value = json_object_getn(object, key.data, key.size);
        json_int_t size = json_integer_value(value);
        if (json_is_integer(value) && size >= 0 && size <= INT32_MAX)
            return size;
    }
    return -1;
}

static oxp_status keep(str *out, arena *memory, const json_t *object, const char *key)
{
    str text = json_str(json_object_get(object, key));
    *out = (str){text.size ? arena_copy(memory, text.data, text.size) : NULL, text.size};
    return out->data || !text.size ? OXP_OK : error_memory();
}

static oxp_status read_genai_names(port_wishes *out, arena *memory, const json_t *decoder)
{
    static const char *const ports[][2] = {
        {"tokens", "input_ids"},
        {"mask", "attention_mask"},
        {"positions", "position_ids"},
        {"source", "encoder_hidden_states"},
        {"source-mask", "encoder_attention_mask"},
        {"past-length", "past_sequence_length"},
        {"total-length", "total_sequence_length"},
        {"logits", "logits"},
    };
    static const char *const caches[][2] = {{"past_key_names", "present_key_names"},
                                            {"past_value_names", "present_value_names"},
                                            {"past_names", "present_names"}};
    const json_t *inputs = json_object_get(decoder, "inputs"),
                 *outputs = json_object_get(decoder, "outputs");
    for (size_t i = 0; i < COUNT_OF(ports); i++) {
        port_wish wish = {str_of(ports[i][0])};
        OXP_TRY(
            keep(&wish.right, memory, str_is(wish.left, "logits") ? outputs : inputs, ports[i][1]));
        OXP_TRY(wish.right.size ? VEC_PUSH(memory, &out->ports, wish) : OXP_OK);
    }
    for (size_t i = 0; i < COUNT_OF(caches); i++) {
        port_wish wish;
        OXP_TRY(keep(&wish.left, memory, inputs, caches[i][0]));
        OXP_TRY(keep(&wish.right, memory, outputs, caches[i][1]));
        OXP_TRY(wish.left.size && wish.right.size ? VEC_PUSH(memory, &out->cache, wish) : OXP_OK);
    }
    return OXP_OK;
}

static oxp_status read_genai(decoder_config *out, arena *memory, const json_t *root)
{
    const json_t *model = json_object_get(root, "model"),
                 *decoder = json_object_get(model, "decoder");
    out->head_size = size_at(decoder, "head_size");
    out->cache_heads = size_at(decoder, "num_key_value_heads");
    out->hidden_size = size_at(decoder, "hidden_size");
    out->context = size_at(model, "context_length");
    out->start_token = size_at(model, "decoder_start_token_id bos_token_id");
    str file;
    OXP_TRY(keep(&file, memory, decoder, "filename"));
    out->decoder_file = file.data;
    OXP_TRY(keep(&file, memory, json_object_get(model, "encoder"), "filename"));
    out->encoder_file = file.data;
    return read_genai_names(&out->names, memory, decoder);
}

static void read_transformers(decoder_config *out, const json_t *root)
{
    const json_t *text = json_object_get(root, "text_config");
    text = text ? text : json_object_get(root, "decoder");
    text = json_is_object(text) ? text : root;
    int64_t heads = size_at(text, "num_attention_heads n_head decoder_attention_heads num_heads");
    out->hidden_size = size_at(text, "hidden_size n_embd d_model");
    out->head_size = size_at(text, "head_dim d_kv");
    if (out->head_size < 0 && heads > 0 && out->hidden_size > 0)
        out->head_size = out->hidden_size / heads;
    out->cache_heads = size_at(text, "num_key_value_heads");
    out->cache_heads = out->cache_heads < 0 ? heads : out->cache_heads;
    out->context = size_at(text, "max_target_positions max_position_embeddings n_positions");
    if (!json_is_false(json_object_get(text, "use_sliding_window")))
        out->window = size_at(text, "sliding_window");
    out->start_token = size_at(root, "decoder_start_token_id bos_token_id");
}

static oxp_status parse_file(json_t **out, arena *memory, const char *path)
{
    block *file;
    OXP_TRY(block_map_file(&file, path));
    str text;
    oxp_status status = text_decode(&text, memory, (str){file->data, file->size});
    block_unref(file);
    return error_context(status ? status : json_parse(out, text), "%s", path);
}

oxp_status decoder_config_read(decoder_config *out, arena *memory, const char *folder,
                               const monitor *watcher)
{
    static const char *const names[] = {"genai_config.json", "config.json"};
    *out = (decoder_config){NULL, -1, -1, -1, -1, -1, -1};
    for (size_t i = 0; i < COUNT_OF(names) && !out->file; i++) {
        const char *path;
        json_t *root = NULL;
        OXP_TRY(file_beside(&path, memory, folder, names[i]));
        oxp_status status = path ? parse_file(&root, memory, path) : OXP_OK;
        if (status && !error_is(status, OXP_E_MEMORY)) {
            monitor_warn(watcher, "%s; it is ignored", oxp_error_message(status));
            oxp_error_free(status);
            continue;
        }
        out->file = root ? names[i] : NULL;
        if (root && i == 0)
            status = read_genai(out, memory, root);
        else if (root)
            read_transformers(out, root);
        json_decref(root);
        OXP_TRY(status);
    }
    return OXP_OK;
}
