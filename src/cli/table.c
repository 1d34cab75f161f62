#include "table.h"

#include <stdarg.h>
#include <stdint.h>
#include <stdio.h>
#include <string.h>

#define COMMAND(name) extern const cli_command cmd_##name;
#include "commands.inc"
#undef COMMAND

const cli_command *const cli_commands[] = {
#define COMMAND(name) &cmd_##name,
#include "commands.inc" // NOLINT(readability-duplicate-include)
#undef COMMAND
    NULL};

oxp_status cli_refuse(cli_call *call, const char *format, ...)
{
    if (!call->refusal[0]) {
        va_list args;
        va_start(args, format);
        vsnprintf(call->refusal, sizeof call->refusal, format, args);
        va_end(args);
    }
    return OXP_OK;
}

const char *cli_value(const cli_call *call, const char *name)
{
    for (size_t i = call->given_count; i-- > 0;)
        if (strcmp(call->given[i].flag->name, name) == 0)
            return call->given[i].value ? call->given[i].value : "";
    return NULL;
}

const cli_group *command_group(const cli_command *command, size_t index)
{
    static const cli_group common = {"General", cli_common_flags};
    size_t count = 0;
    while (count < CLI_MAX_GROUPS && command->groups[count].flags)
        count++;
    if (index < count)
        return &command->groups[index];
    return index == count ? &common : NULL;
}

const cli_flag *command_flag(const cli_command *command, size_t index)
{
    const cli_group *group;
    for (size_t g = 0; (group = command_group(command, g)); g++)
        for (const cli_flag *flag = group->flags; flag->name; flag++)
            if (index-- == 0)
                return flag;
    return NULL;
}

/* The known name that a mistyped word most likely stands for. */
typedef struct guess {
    char word[48];
    const char *best;
    size_t distance;
} guess;

static guess guess_for(const char *word, size_t length)
{
    guess g = {.distance = length / 3 + 2};
    if (length < sizeof g.word)
        memcpy(g.word, word, length);
    return g;
}

static size_t smaller(size_t a, size_t b)
{
    return a < b ? a : b;
}

static void guess_consider(guess *g, const char *name)
{
    size_t length = strlen(g->word);
    size_t row[sizeof g->word];
    for (size_t j = 0; j <= length; j++)
        row[j] = j;
    for (size_t i = 0; name[i]; i++) {
        size_t diagonal = row[0]++;
        for (size_t j = 1; j <= length; j++) {
            size_t replaced = diagonal + (name[i] != g->word[j - 1]);
            diagonal = row[j];
            row[j] = smaller(replaced, smaller(row[j], row[j - 1]) + 1);
        }
    }
    size_t distance = length >= 3 && strstr(name, g->word) ? smaller(row[length], 1) : row[length];
    if (distance < g->distance && distance < length) {
        g->distance = distance;
        g->best = name;
    }
}

const cli_command *command_find(cli_call *call, const char *name)
{
    guess g = guess_for(name, strlen(name));
    for (const cli_command *const *command = cli_commands; *command; command++) {
        if (strcmp((*command)->name, name) == 0)
            return *command;
        guess_consider(&g, (*command)->name);
    }
    if (name[0] == '-')
        cli_refuse(call, "a command must come before %.200s; see onnxprobe --help", name);
    else if (strcasestr(name, ".onnx"))
        cli_refuse(call, "a command must come first, as in: onnxprobe check %.200s", name);
    else if (g.best)
        cli_refuse(call, "unknown command \"%s\"; did you mean %s?", name, g.best);
    else
        cli_refuse(call, "unknown command \"%.200s\"; see onnxprobe --help", name);
    return NULL;
}

/* `name` is a long name, or one letter after a single dash. */
static const cli_flag *flag_find(cli_call *call, const char *argument, size_t length)
{
    bool is_long = argument[1] == '-';
    const char *name = argument + (is_long ? 2 : 1);
    size_t name_length = length - (size_t)(name - argument);
    guess g = guess_for(name, name_length);
    const cli_flag *flag;
    for (size_t i = 0; (flag = command_flag(call->command, i)); i++) {
        bool same = strlen(flag->name) == name_length && !strncmp(flag->name, name, name_length);
        if (is_long ? same : name_length == 1 && flag->letter == name[0])
            return flag;
        guess_consider(&g, flag->name);
    }
    const char *command = call->command->name;
    int shown = (int)smaller(length, 200);
    if (g.best)
        cli_refuse(call, "%s has no option %.*s; did you mean --%s?", command, shown, argument,
                   g.best);
    else
        cli_refuse(call, "%s has no option %.*s; see onnxprobe %s --help", command, shown, argument,
                   command);
    return NULL;
}

/* Returns how many arguments the flag took. */
static size_t parse_flag(cli_call *call, char **arguments)
{
    const char *equals = strchr(arguments[0], '=');
    size_t length = equals ? (size_t)(equals - arguments[0]) : strlen(arguments[0]);
    const cli_flag *flag = flag_find(call, arguments[0], length);
    if (!flag)
        return 1;

    const char *value = equals ? equals + 1 : NULL;
    /* A forgotten value must not swallow the next flag. Negative numbers have a single dash. */
    bool takes_next = flag->value && !value && arguments[1] && strncmp(arguments[1], "--", 2) != 0;
    if (takes_next)
        value = arguments[1];
    if (flag->value && !value)
        cli_refuse(call, "--%s needs a value: --%s %s", flag->name, flag->name, flag->value);
    else if (!flag->value && value)
        cli_refuse(call, "--%s takes no value", flag->name);
    else
        call->given[call->given_count++] = (cli_given){flag, value};
    return takes_next ? 2 : 1;
}

void parse_arguments(cli_call *call, char **arguments)
{
    bool flags_ended = false;
    while (*arguments) {
        const char *argument = *arguments;
        if (flags_ended || argument[0] != '-' || !argument[1]) {
            call->operands[call->operand_count++] = *arguments++;
        } else if (strcmp(argument, "--") == 0) {
            flags_ended = true;
            arguments++;
        } else {
            arguments += parse_flag(call, arguments);
        }
    }

    const cli_command *command = call->command;
    if (call->operand_count < command->operands)
        cli_refuse(call, "an argument is missing; usage: onnxprobe %s %s", command->name,
                   command->usage);
    else if (call->operand_count - command->operands > command->extra_operands)
        cli_refuse(call, "unexpected argument \"%.200s\"; usage: onnxprobe %s %s",
                   call->operands[command->operands + command->extra_operands], command->name,
                   command->usage);
}

static bool is_repeatable(const cli_command *command, const cli_flag *wanted)
{
    const cli_group *group;
    for (size_t g = 0; (group = command_group(command, g)); g++)
        for (const cli_flag *flag = group->flags; group->steps && flag->name; flag++)
            if (flag == wanted)
                return true;
    return strstr(wanted->help, "repeatable") != NULL;
}

const char *overridden_value(const cli_call *call, size_t index)
{
    const cli_given *last = &call->given[index];
    if (!last->value || is_repeatable(call->command, last->flag) ||
        cli_value(call, last->flag->name) != last->value)
        return NULL;
    while (index-- > 0)
        if (call->given[index].flag == last->flag &&
            strcmp(call->given[index].value, last->value) != 0)
            return call->given[index].value;
    return NULL;
}
