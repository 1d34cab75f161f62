#include "help.h"

#include "table.h"
#include <stdio.h>
#include <string.h>

enum {
    PAGE_WIDTH = 80,
    FLAG_COLUMN = 28
};

const char help_tagline[] = "tell whether a converted ONNX model is still right";
const char help_exit_status[] = "0 for success or agreement, 1 when a difference was found, and 2 "
                                "when the job could not be done.";

/* Prints one line of `text` from `column` on, folded at spaces. Returns the line's end. */
static const char *print_folded(const char *text, int column, int indent)
{
    for (bool first = true; *text && *text != '\n'; first = false) {
        int length = (int)strcspn(text, " \n");
        if (!first && column + 1 + length > PAGE_WIDTH)
            column = printf("\n%*s", indent, "") - 1;
        else if (!first)
            column += printf(" ");
        column += printf("%.*s", length, text);
        text += length;
        text += strspn(text, " ");
    }
    putchar('\n');
    return text;
}

static void print_description(const char *text)
{
    bool after_kept_line = false;
    while (text && *text) {
        bool kept = *text == ' ';
        if (!kept || !after_kept_line)
            putchar('\n');
        if (kept)
            text += printf("%.*s\n", (int)strcspn(text, "\n"), text) - 1;
        else
            text = print_folded(text, 0, 0);
        text += strspn(text, "\n");
        after_kept_line = kept;
    }
}

static void print_flag(const cli_flag *flag)
{
    int column = flag->letter ? printf("  -%c, ", flag->letter) : printf("      ");
    column +=
        printf("--%s%s%s", flag->name, flag->value ? " " : "", flag->value ? flag->value : "");
    if (column + 2 > FLAG_COLUMN)
        column = printf("\n") - 1;
    printf("%*s", FLAG_COLUMN - column, "");
    print_folded(flag->help, FLAG_COLUMN, FLAG_COLUMN);
}

void help_command(const cli_command *command)
{
    printf("onnxprobe %s: %s\n\n", command->name, command->summary);
    print_folded(command->usage, printf("Usage: onnxprobe %s ", command->name), 11);
    print_description(command->description);

    const cli_group *group;
    for (size_t g = 0; (group = command_group(command, g)); g++) {
        printf("\n%s:\n", group->title);
        for (const cli_flag *flag = group->flags; flag->name; flag++)
            print_flag(flag);
    }
    if (command->examples)
        printf("\nExamples:");
    for (const cli_example *example = command->examples; example && example->purpose; example++)
        printf("\n  # %s\n  onnxprobe %s\n", example->purpose, example->arguments);
}

void help_overview(void)
{
    printf("onnxprobe: %s\n\nUsage: onnxprobe COMMAND [ARGUMENT]...\n\nCommands:\n", help_tagline);
    for (const cli_command *const *command = cli_commands; *command; command++) {
        int column = printf("  %-12s", (*command)->name);
        print_folded((*command)->summary, column, column);
    }
    printf("\nStart with:\n"
           "  onnxprobe check model.onnx    is the model right on ONNX Runtime?\n"
           "  onnxprobe COMMAND --help      a command's options and examples\n"
           "  onnxprobe --version\n\n");
    print_folded(help_exit_status, printf("The exit status is "), 0);
}
