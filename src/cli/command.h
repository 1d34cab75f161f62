/* A command is one file, cmd_NAME.c, that defines `const cli_command cmd_NAME`. The build finds it,
 * and the parser, the help, the man page and the shell completions all come from its table. */
#ifndef OXP_CLI_COMMAND_H
#define OXP_CLI_COMMAND_H

#include <onnxprobe/model.h>
#include <onnxprobe/report.h>
#include <stdbool.h>
#include <stddef.h>

/* A table of flags ends with {0}. */
typedef struct cli_flag {
    const char *name;  /* without the dashes; also the key in oxp_options */
    const char *value; /* NULL for a switch; else "PATH", "N", or the choices as "ort|sim" */
    const char *help;  /* wrapped when printed; says "repeatable" if values add up */
    char letter;       /* the short form, or 0 */
    bool local;        /* not passed on in the options: the command reads it with cli_value */
} cli_flag;

typedef struct cli_group {
    const char *title;
    const cli_flag *flags;
    bool steps; /* each use of a flag counts, in the order given */
} cli_group;

/* A table of examples ends with {0}. */
typedef struct cli_example {
    const char *purpose;
    const char *arguments; /* what follows "onnxprobe " */
} cli_example;

typedef struct cli_given {
    const cli_flag *flag;
    const char *value;
} cli_given;

typedef struct cli_call {
    const struct cli_command *command;
    const char **operands;
    size_t operand_count;
    oxp_options *options; /* the flags in the order given, with progress and warnings hooked up */
    cli_given *given;
    size_t given_count;
    bool json;
    char refusal[1024];
} cli_call;

enum {
    CLI_MAX_GROUPS = 10
};

typedef struct cli_command {
    const char *name;
    const char *summary;     /* one short line, with a capital and no full stop */
    const char *usage;       /* what follows the name: "MODEL [-o OUT]" */
    const char *description; /* paragraphs end with "\n"; a line that starts with a space is kept */
    size_t operands;         /* how many it needs */
    size_t extra_operands;   /* how many more it allows */
    cli_group groups[CLI_MAX_GROUPS];
    const cli_example *examples;
    /* The caller prints the report or the error, and picks the exit status. A command that has
     * written its result to standard output itself leaves *out NULL. */
    oxp_status (*run)(oxp_report **out, cli_call *call);
} cli_command;

/* The flags for ENGINE_KEYS and INPUT_KEYS. Every command also takes --json and --help. */
extern const cli_flag cli_engine_flags[];
extern const cli_flag cli_input_flags[];
extern const cli_flag cli_text_flags[];
extern const cli_flag cli_image_flags[];
extern const cli_flag cli_common_flags[];
// clang-format off
#define CLI_HTML_FLAG {"html", "FILE", "also write the report as one page that works offline", .local = true}
#define CLI_ENGINE_GROUP {"Engine", cli_engine_flags}
#define CLI_IMAGE_GROUP {"Images", cli_image_flags}
#define CLI_PORT_FLAGS \
    {"tokenizer", "PATH", "the tokenizer.json (default: the one beside the model, or one folder up)"}, \
    {"port", "ROLE=NAME", "where names do not tell: the model's tokens, mask, positions, logits and so on; repeatable"}, \
    {"cache", "INPUT=OUTPUT", "likewise, the output that feeds an input, such as 'past_*=present_*'; repeatable"}
#define CLI_TEXT_GROUP {"Language models", cli_text_flags}
#define CLI_INPUT_GROUP {"Inputs", cli_input_flags}, CLI_TEXT_GROUP, CLI_IMAGE_GROUP
// clang-format on

/* Loads the first operand as a model, and runs the job on it with the call's options. */
typedef oxp_status (*cli_model_job)(oxp_report **out, const oxp_model *model,
                                    const oxp_options *options);
oxp_status cli_run_on_model(oxp_report **out, const cli_call *call, cli_model_job job);

/* The last value of a flag: "" for a switch, and NULL when it was not given. */
const char *cli_value(const cli_call *call, const char *name);
/* A usage error, with exit status 2: `return cli_refuse(call, "edit needs -o OUT");` */
__attribute__((format(printf, 2, 3))) oxp_status cli_refuse(cli_call *call, const char *format,
                                                            ...);

#endif
