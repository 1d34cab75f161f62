/* The man page, in roff, from the table of commands. */
#include "help.h"
#include "table.h"
#include <onnxprobe/version.h>
#include <stdio.h>
#include <string.h>

/* Prints up to the end of the line, and returns where that is. */
static const char *print_escaped(const char *text)
{
    if (*text == '.')
        fputs("\\&", stdout);
    for (; *text && *text != '\n'; text++) {
        const char *escape = *text == '\\'   ? "\\e"
                             : *text == '-'  ? "\\-"
                             : *text == '\'' ? "\\(aq"
                             : *text == '~'  ? "\\(ti"
                                             : NULL;
        if (escape)
            fputs(escape, stdout);
        else
            putchar(*text);
    }
    return text;
}

static void print_between(const char *before, const char *text, const char *after)
{
    fputs(before, stdout);
    print_escaped(text);
    fputs(after, stdout);
}

static void print_description(const char *text)
{
    bool keeping = false;
    while (text && *text) {
        bool kept = *text == ' ';
        if (keeping && !kept)
            puts(".fi");
        if (!keeping || !kept)
            puts(kept ? ".PP\n.nf" : ".PP");
        keeping = kept;
        text = print_escaped(text);
        putchar('\n');
        text += strspn(text, "\n");
    }
    if (keeping)
        puts(".fi");
}

static void print_flags(const cli_flag *flags)
{
    for (const cli_flag *flag = flags; flag->name; flag++) {
        puts(".TP");
        if (flag->letter)
            printf("\\fB\\-%c\\fR, ", flag->letter);
        print_between("\\fB\\-\\-", flag->name, "\\fR");
        if (flag->value)
            print_between(" \\fI", flag->value, "\\fR");
        print_between("\n", flag->help, "\n");
    }
}

static const cli_group shared_groups[] = {
    {"INPUT OPTIONS", cli_input_flags},    {"TEXT OPTIONS", cli_text_flags},
    {"IMAGE OPTIONS", cli_image_flags},    {"ENGINE OPTIONS", cli_engine_flags},
    {"GENERAL OPTIONS", cli_common_flags}, {0},
};

static void print_group(const cli_group *group)
{
    for (const cli_group *shared = shared_groups; shared->flags; shared++) {
        if (shared->flags == group->flags) {
            printf(".PP\nAlso takes the %s.\n", shared->title);
            return;
        }
    }
    print_between(".PP\n", group->title, ":\n");
    print_flags(group->flags);
}

static void print_command(const cli_command *command)
{
    printf(".SS %s\n\\fBonnxprobe %s\\fR ", command->name, command->name);
    print_between("", command->usage, "\n");
    print_between(".br\n", command->summary, "\n");
    print_description(command->description);
    for (size_t g = 0; g < CLI_MAX_GROUPS && command->groups[g].flags; g++)
        print_group(&command->groups[g]);
    for (const cli_example *example = command->examples; example && example->purpose; example++) {
        print_between(".PP\n", example->purpose, ":\n.RS\n.nf\n");
        print_between("onnxprobe ", example->arguments, "\n.fi\n.RE\n");
    }
}

void help_man_page(void)
{
    printf(".TH ONNXPROBE 1 \"\" \"onnxprobe %s\" \"User Commands\"\n.nh\n.ad l\n", oxp_version());
    print_between(".SH NAME\nonnxprobe \\- ", help_tagline, "\n");
    puts(".SH SYNOPSIS\n\\fBonnxprobe\\fR \\fICOMMAND\\fR [\\fIARGUMENT\\fR]...\n.br\n"
         "\\fBonnxprobe \\-\\-help\\fR | \\fB\\-\\-version\\fR\n.SH COMMANDS");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_command(*command);
    for (const cli_group *shared = shared_groups; shared->flags; shared++) {
        printf(".SH %s\n", shared->title);
        print_flags(shared->flags);
    }
    puts(".SH ENVIRONMENT\n"
         ".TP\n.B ONNXPROBE_ORT_LIBRARY\nThe ONNX Runtime library to load.\n"
         ".TP\n.B NO_COLOR\nWhen it is not empty, nothing is coloured.");
    print_between(".SH EXIT STATUS\n", help_exit_status, "\n");
}
