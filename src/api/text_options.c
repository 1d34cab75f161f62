#include "api/text_options.h"

#include "base/file.h"
#include "inputs/decoder/feed.h"
#include "io/folder.h"
#include "io/unicode.h"
#include <string.h>

#define TOKENIZER_FILE "tokenizer.json"

static oxp_status read_wishes(port_wishes *out, arena *memory, const oxp_options *options,
                              const char *key)
{
    bool is_port = strcmp(key, "port") == 0;
    for (const option *entry = NULL; (entry = option_next(options, key, entry));) {
        const char *sign = entry->text ? strchr(entry->text, '=') : NULL;
        if (!sign || sign == entry->text || !sign[1])
            return error_new(OXP_E_ARGUMENT, "--%s takes %s, not \"%s\"", key,
                             is_port ? "ROLE=NAME, such as tokens=ids"
                                     : "INPUT=OUTPUT, such as 'past_*=present_*'",
                             entry->text ? entry->text : "");
        port_wish wish = {{entry->text, (size_t)(sign - entry->text)}, str_of(sign + 1)};
        OXP_TRY(is_port ? VEC_PUSH(memory, &out->ports, wish)
                        : VEC_PUSH(memory, &out->cache, wish));
    }
    return OXP_OK;
}

/* "1,2,3", "1 2 3", or a list as Python prints it. */
static oxp_status read_tokens(input_text *out, arena *memory, const char *text)
{
    static const char between[] = " \t\r\n,[]";
    VEC(int64_t) ids = {0};
    for (const char *at = text + strspn(text, between); *at; at += strspn(at, between)) {
        str word = {at, strcspn(at, between)};
        int64_t id;
        if (!str_to_int(&id, word) || id < 0)
            return error_new(OXP_E_ARGUMENT,
                             "--tokens takes ids such as 1,2,3, and \"%.*s\" is none",
                             STR_ARG(word));
        OXP_TRY(VEC_PUSH(memory, &ids, id));
        at += word.size;
    }
    if (!ids.count)
        return error_new(OXP_E_ARGUMENT, "--tokens takes ids such as 1,2,3, and has none");
    return tensor_view(&out->ids, NULL, ids.items, DT_INT64, FORM_WIDE, 2,
                       (int64_t[]){1, (int64_t)ids.count});
}

oxp_status text_options_tokenizer(run_setup *setup, const oxp_options *options,
                                  const oxp_model *model, bool needed)
{
    const char *path = option_text(options, "tokenizer"), *home;
    if (setup->tokenizer)
        return OXP_OK;
    needed |= path != NULL;
    if (!path) {
        OXP_TRY(model_home(&home, &setup->memory, model));
        OXP_TRY(file_beside(&path, &setup->memory, home, TOKENIZER_FILE));
    } else if (path_is_folder(path) && !(path = path_join(&setup->memory, path, TOKENIZER_FILE))) {
        return error_memory();
    }
    if (!path)
        return needed ? error_new(OXP_E_ARGUMENT,
                                  "there is no " TOKENIZER_FILE " beside %s or one folder up; name "
                                  "one with --tokenizer, or give the tokens' ids",
                                  model->path)
                      : OXP_OK;
    oxp_status status =
        tokenizer_open(&setup->tokenizer, path, setup->engine.python, options_monitor(options));
    if (needed || !(error_is(status, OXP_E_NO_RUNTIME) || error_is(status, OXP_E_RUNTIME)))
        return status;
    monitor_warn(options_monitor(options), "tokens are shown as ids: %s",
                 oxp_error_message(status));
    oxp_error_free(status);
    return OXP_OK;
}

oxp_status text_options_read(run_setup *setup, const oxp_options *options, const oxp_model *model)
{
    input_options *inputs = &setup->inputs;
    OXP_TRY(read_wishes(&inputs->wishes, &setup->memory, options, "port"));
    OXP_TRY(read_wishes(&inputs->wishes, &setup->memory, options, "cache"));
    OXP_TRY(port_wishes_review(&inputs->wishes, model));
    const option *text = option_find(options, "text"), *tokens = option_find(options, "tokens");
    if (text && tokens)
        return error_new(OXP_E_ARGUMENT, "give --text or --tokens, not both");
    if (text != option_next(options, "text", NULL) ||
        tokens != option_next(options, "tokens", NULL))
        return error_new(OXP_E_ARGUMENT, "--%s is given more than once", text ? "text" : "tokens");
    if (tokens)
        return read_tokens(&inputs->text, &setup->memory, tokens->text ? tokens->text : "");
    if (!text)
        return OXP_OK;
    if (!utf8_count(NULL, str_of(text->text)))
        return error_new(OXP_E_ARGUMENT, "--text is not UTF-8");
    OXP_TRY(text_options_tokenizer(setup, options, model, true));
    OXP_TRY(tokenizer_encode(&inputs->text, setup->tokenizer, str_of(text->text)));
    return inputs->text.ids->count ? OXP_OK : error_new(OXP_E_ARGUMENT, "--text has no token");
}
