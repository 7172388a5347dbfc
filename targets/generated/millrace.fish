# Print an optspec for argparse to handle cmd's options that are independent of any subcommand.
function __fish_millrace_global_optspecs
    string join \n h/help V/version
end

function __fish_millrace_needs_command
    # Figure out if the current invocation already has a command.
    set -l cmd (commandline -opc)
    set -e cmd[1]
    argparse -s (__fish_millrace_global_optspecs) -- $cmd 2>/dev/null
    or return
    if set -q argv[1]
        # Also print the command, so this can be used to figure out what it is.
        echo $argv[1]
        return 1
    end
    return 0
end

function __fish_millrace_using_subcommand
    set -l cmd (__fish_millrace_needs_command)
    test -z "$cmd"
    and return 1
    contains -- $cmd[1] $argv
end

complete -c millrace -n "__fish_millrace_needs_command" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_needs_command" -s V -l version -d 'Print version'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "run" -d 'Run a model until its inputs end'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "check" -d 'Report a model\'s errors, and state that has no bound'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "explain" -d 'Print a model\'s plan'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "test" -d 'Run the cases in and under folders, and compare their rows with the expected ones'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "examples" -d 'List the examples, or write one into a folder'
complete -c millrace -n "__fish_millrace_needs_command" -f -a "bench" -d 'Measure how many events a second this machine takes, in under a minute'
complete -c millrace -n "__fish_millrace_using_subcommand run" -l set -d 'Fill @TOKEN@ in the model' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l limit -d 'Raise a limit: record, model, block, nesting, expression or derivation' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l input -d 'Read a stream from a file, in place of its own sources; - is standard input' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l map -d 'Fill a field from the file\'s columns: accel.g=de, accel.machine="\'m1\'", r.values=[a,b]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l format -d 'The format of a file whose suffix does not tell: csv, tsv, jsonl, arrow, parquet or wav' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l columns -d 'Name the columns of a file that has no header' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l date-format -d 'How the input spells times, such as \'%d/%m/%Y %H:%M\'' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l scenario -d 'Drive every input and the clock from one file of JSON lines' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l output -d 'Write every change of a window, stream or named statement; - is standard output' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l snapshot -d 'Write a window\'s or a table\'s contents at the end' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l rejects -d 'Write each rejected record, with its source, position and reason' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l stats -d 'Write the run\'s figures as JSON' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l drain -d 'How long to wait at the end for notifications that have not gone [default: 1 min]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l time -d 'The field that holds event time (a timestamp, or epoch milliseconds), or `arrival`' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l lateness -d 'How late an event may be and still be put in order; `all` sorts a whole file [default: 1 min]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l threads -d '[default: one for each core]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l batch-size -d 'The most events that a round takes from one input; results do not depend on it [default: 8192, or more for many filters]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l memory -d 'Stop if state grows past this, such as 512MiB [default: half of the memory]' -r
complete -c millrace -n "__fish_millrace_using_subcommand run" -l state -r -F
complete -c millrace -n "__fish_millrace_using_subcommand run" -l raw-csv -d 'Leave text in CSV output as it is, even if a spreadsheet would run it as a formula'
complete -c millrace -n "__fish_millrace_using_subcommand run" -l live -d 'Really send notifications, although --input replays a file'
complete -c millrace -n "__fish_millrace_using_subcommand run" -l fast -d 'Run the model\'s pacing (`rate`) on a virtual clock'
complete -c millrace -n "__fish_millrace_using_subcommand run" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_using_subcommand check" -l set -d 'Fill @TOKEN@ in the model' -r
complete -c millrace -n "__fish_millrace_using_subcommand check" -l limit -d 'Raise a limit: record, model, block, nesting, expression or derivation' -r
complete -c millrace -n "__fish_millrace_using_subcommand check" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_using_subcommand explain" -l set -d 'Fill @TOKEN@ in the model' -r
complete -c millrace -n "__fish_millrace_using_subcommand explain" -l limit -d 'Raise a limit: record, model, block, nesting, expression or derivation' -r
complete -c millrace -n "__fish_millrace_using_subcommand explain" -l graph -d 'As a graph, in Graphviz\'s language'
complete -c millrace -n "__fish_millrace_using_subcommand explain" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_using_subcommand test" -l set -d 'Fill @TOKEN@ in the model' -r
complete -c millrace -n "__fish_millrace_using_subcommand test" -l limit -d 'Raise a limit: record, model, block, nesting, expression or derivation' -r
complete -c millrace -n "__fish_millrace_using_subcommand test" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_using_subcommand examples" -s h -l help -d 'Print help'
complete -c millrace -n "__fish_millrace_using_subcommand bench" -l events -d 'How many events each gets' -r
complete -c millrace -n "__fish_millrace_using_subcommand bench" -s h -l help -d 'Print help'
