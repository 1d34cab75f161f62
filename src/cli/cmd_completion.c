/* Completion scripts, from the table of commands. */
#include "table.h"
#include <stdio.h>
#include <string.h>

static const char shells[] = "bash|zsh|fish";

/* "ort|sim", as opposed to a placeholder such as "PATH" or "graph.svg|.png". */
static bool has_choices(const cli_flag *flag)
{
    const char *value = flag->value;
    return value && strchr(value, '|') &&
           !value[strspn(value, "abcdefghijklmnopqrstuvwxyz0123456789-_|")];
}

static void print_choices(const char *choices)
{
    for (; *choices; choices++)
        putchar(*choices == '|' ? ' ' : *choices);
}

static void print_command_names(void)
{
    for (const cli_command *const *command = cli_commands; *command; command++)
        printf("%s%s", command == cli_commands ? "" : " ", (*command)->name);
}

/* Whether the command's operand is one of a few words, and not a file. */
static bool takes_word(const cli_command *command)
{
    return strcmp(command->name, "help") == 0 || strcmp(command->usage, shells) == 0;
}

static void print_words(const cli_command *command)
{
    if (strcmp(command->usage, shells) == 0)
        print_choices(shells);
    else
        print_command_names();
}

/* The first clause, for use between single quotes, with a backslash before each of `special`. */
static void print_hint(const char *text, const char *special)
{
    for (; *text && *text != ';'; text++) {
        if (*text == '\'')
            fputs("'\\''", stdout);
        else
            printf("%s%c", strchr(special, *text) ? "\\" : "", *text);
    }
}

static void print_bash_command(const cli_command *command)
{
    const cli_flag *flag;
    printf("    %s)\n        case $flag in\n", command->name);
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        if (has_choices(flag)) {
            printf("        --%s) words='", flag->name);
            print_choices(flag->value);
            puts("' ;;");
        }
    }
    printf("        *) [[ $word == -* ]] && words='");
    for (size_t i = 0; (flag = command_flag(command, i)); i++)
        printf("%s--%s", i ? " " : "", flag->name);
    if (takes_word(command)) {
        printf("' || words='");
        print_words(command);
    }
    puts("' ;;\n        esac ;;");
}

static void print_bash(void)
{
    printf("_onnxprobe() {\n"
           "    local word=$2 flag=$3 words=\n"
           "    [[ $flag == = ]] && flag=${COMP_WORDS[COMP_CWORD - 2]}\n"
           "    ((COMP_CWORD == 1)) && words='--help --version ");
    print_command_names();
    puts("' || case ${COMP_WORDS[1]} in");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_bash_command(*command);
    puts("    esac\n"
         "    mapfile -t COMPREPLY < <(compgen -W \"$words\" -- \"$word\")\n"
         "}\n"
         "complete -o default -F _onnxprobe onnxprobe");
}

static void print_zsh_flag(const cli_flag *flag)
{
    if (flag->letter)
        printf("            '*'{-%c,--%s%s}'[", flag->letter, flag->name, flag->value ? "=" : "");
    else
        printf("            '*--%s%s[", flag->name, flag->value ? "=" : "");
    print_hint(flag->help, "[]:\\");
    putchar(']');
    if (has_choices(flag)) {
        printf(":choice:(");
        print_choices(flag->value);
        putchar(')');
    } else if (flag->value) {
        putchar(':');
        print_hint(flag->value, ":\\");
        printf(":_files");
    }
    puts("' \\");
}

static void print_zsh(void)
{
    puts("#compdef onnxprobe\n_onnxprobe() {\n    local -a subcommands=(");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("        '%s:", (*command)->name);
        print_hint((*command)->summary, "\\");
        puts("'");
    }
    puts("    )\n"
         "    if ((CURRENT == 2)); then\n"
         "        _describe command subcommands\n"
         "        return\n"
         "    fi\n"
         "    shift words\n"
         "    ((CURRENT--))\n"
         "    case $words[1] in");
    for (const cli_command *const *command = cli_commands; *command; command++) {
        printf("    %s)\n        _arguments \\\n", (*command)->name);
        const cli_flag *flag;
        for (size_t i = 0; (flag = command_flag(*command, i)); i++)
            print_zsh_flag(flag);
        if (takes_word(*command)) {
            printf("            ':name:(");
            print_words(*command);
            puts(")' ;;");
        } else {
            puts("            '*:file:_files' ;;");
        }
    }
    puts("    esac\n"
         "}\n"
         "if [[ $funcstack[1] == _onnxprobe ]]; then\n"
         "    _onnxprobe \"$@\"\n"
         "else\n"
         "    compdef _onnxprobe onnxprobe\n"
         "fi");
}

static void print_fish_command(const cli_command *command)
{
    printf("complete -c onnxprobe -n __fish_use_subcommand -f -a %s -d '", command->name);
    print_hint(command->summary, "\\");
    puts("'");
    if (takes_word(command)) {
        printf("complete -c onnxprobe -n '__onnxprobe_in %s' -f -a '", command->name);
        print_words(command);
        puts("'");
    }
    const cli_flag *flag;
    for (size_t i = 0; (flag = command_flag(command, i)); i++) {
        printf("complete -c onnxprobe -n '__onnxprobe_in %s' -l %s", command->name, flag->name);
        if (flag->letter)
            printf(" -s %c", flag->letter);
        if (has_choices(flag)) {
            printf(" -x -a '");
            print_choices(flag->value);
            putchar('\'');
        } else if (flag->value) {
            printf(" -r");
        }
        printf(" -d '");
        print_hint(flag->help, "\\");
        puts("'");
    }
}

static void print_fish(void)
{
    puts("function __onnxprobe_in\n"
         "    set -l words (commandline -opc)\n"
         "    test \"$words[2]\" = $argv[1]\n"
         "end");
    for (const cli_command *const *command = cli_commands; *command; command++)
        print_fish_command(*command);
}

static oxp_status run(oxp_report **out, cli_call *call)
{
    (void)out;
    const char *shell = call->operands[0];
    if (call->json)
        return cli_refuse(call, "completion has no JSON form");
    if (strcmp(shell, "bash") == 0)
        print_bash();
    else if (strcmp(shell, "zsh") == 0)
        print_zsh();
    else if (strcmp(shell, "fish") == 0)
        print_fish();
    else
        return cli_refuse(call, "completion takes bash, zsh or fish, not \"%.200s\"", shell);
    return OXP_OK;
}

static const cli_example examples[] = {
    {"For bash", "completion bash > ~/.local/share/bash-completion/completions/onnxprobe"},
    {"For zsh, with ~/.zfunc in $fpath", "completion zsh > ~/.zfunc/_onnxprobe"},
    {"For fish", "completion fish > ~/.config/fish/completions/onnxprobe.fish"},
    {0},
};

const cli_command cmd_completion = {
    .name = "completion",
    .summary = "Print a shell's completion script",
    .usage = shells,
    .operands = 1,
    .examples = examples,
    .run = run,
};
