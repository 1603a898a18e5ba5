# What the node's loop and the stand-ins for Slurm's commands share.
#
# The nodes of a job talk through one folder on shared storage, which only the job's user can enter:
#   MARK          names the attempt; the job is over when it is gone
#   up.NODE       that node is ready
#   heard.SIGNAL  the agents have sent that signal to every node
#   STEP.go       that step is under way; STEP/ holds its orders, output and exit codes
#   srun.NODE.PID that srun runs; each lock that it holds, and its STEP/owner, is a link to this
# They look for files by listing, which makes NFS ask the server, where a test by name may not.

shopt -s nullglob
exec {idle}<> <(:)

nap() { read -r -t "$1" -u "$idle" _ || :; }

die() {
    printf '%s: error: %s\n' "$speaker" "$*" >&2
    exit 1
}

# Only relative paths follow this, so that nobody gains by putting another folder in its place.
enter_folder() {
    cd -P -- "$folder" 2>/dev/null && [[ -O . ]] && : ./* && [[ -O $mark ]]
}

# Ends the step of an srun, and frees its locks.
clear_up_after() {
    local each
    for each in [0-9]*/owner; do
        [[ $each -ef $1 ]] || continue
        each=${each%/owner}
        rm -f -- "$each.go" "$each"/*.* "$each"/{variables,input,owner}
        echo KILL >>"$each/signals"
    done
    for each in room* device.*; do [[ $each -ef $1 ]] && rm -f -- "$each"; done
    rm -f -- "$1"
}

# Sets `file` to a Slurm file name pattern, filled in for a node, task and step.
fill_pattern() {
    local rest=$1 node=$2 task=$3 step=$4 value
    file=
    while [[ $rest =~ ^([^%]*)%([0-9]*)(.)(.*)$ ]]; do
        local before=${BASH_REMATCH[1]} width=${BASH_REMATCH[2]} letter=${BASH_REMATCH[3]}
        rest=${BASH_REMATCH[4]}
        case $letter in
            j) value=$SLURM_JOB_ID ;;
            J) value=$SLURM_JOB_ID${step:+.$step} ;;
            A) value=${SLURM_ARRAY_JOB_ID-$SLURM_JOB_ID} ;;
            a) value=${SLURM_ARRAY_TASK_ID-4294967294} ;;
            x) value=$SLURM_JOB_NAME ;;
            u) value=$SLURM_JOB_USER ;;
            N) value=${names[node]%%.*} ;;
            n) value=$node ;;
            t) value=$task ;;
            s) value=${step:-batch} ;;
            %) value=% ;;
            *) value=%$width$letter ;;
        esac
        [[ $width && $value =~ ^[0-9]+$ ]] && printf -v value '%0*d' "$((10#$width))" "$((10#$value))"
        file+=$before$value
    done
    file+=$rest
}

# Prints each name of a list such as gpu[01-03,07],login.
expand_hosts() {
    local rest=$1 item span number
    while [[ $rest =~ ^[,[:space:]]*(([^],[:space:][]|\[[^]]*\])+)(.*)$ ]]; do
        item=${BASH_REMATCH[1]} rest=${BASH_REMATCH[3]}
        if [[ $item =~ ^([^[]*)\[([0-9,-]+)\](.*)$ ]]; then
            local head=${BASH_REMATCH[1]} spans=${BASH_REMATCH[2]} tail=${BASH_REMATCH[3]}
            for span in ${spans//,/ }; do
                local first=${span%-*} last=${span#*-}
                for ((number = 10#$first; number <= 10#$last; number++)); do
                    printf -v item '%s%0*d%s' "$head" "${#first}" "$number" "$tail"
                    (expand_hosts "$item")
                done
            done
        else
            printf '%s\n' "$item"
        fi
    done
}

join() {
    local IFS=,
    joined=$*
}

# Sets `joined` to counts as Slurm writes them: 2 2 1 is 2(x2),1.
fold_counts() {
    local runs=() length
    while (($#)); do
        for ((length = 1; $# > 1 && $1 == ${2-0}; length++)); do shift; done
        ((length > 1)) && runs+=("$1(x$length)") || runs+=("$1")
        shift
    done
    join "${runs[@]}"
}

# Sets `counts` to the tasks of each node, given tasks, nodes, and a number for each or 0.
spread() {
    local left=$1 nodes=$2 most=$3 node
    counts=()
    for ((node = 0; node < nodes; node++)); do
        counts[node]=$(((left + nodes - node - 1) / (nodes - node)))
        ((most)) && counts[node]=$((left - (nodes - node - 1) < most ? left - (nodes - node - 1) : most))
        left=$((left - counts[node]))
    done
}
