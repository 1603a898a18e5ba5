# Stands in for srun: orders tasks on the job's nodes, and passes on their output and exit codes.
# `long_names`, `flags` and `options` come from options.py.

variables=$1 here=$PWD
shift
declare -A given=()
chosen=() pending=()

read_options() {
    local word name value
    while [[ ${1-} == -?* ]]; do
        word=$1
        shift
        [[ $word == -- ]] && break
        if [[ $word == --* ]]; then
            name=${word%%=*} name=${name#--} value=${word#"--$name"}
        else
            name=${word:1:1} value=${word:2}
            [[ $value ]] && value==$value
        fi
        name=${long_names[$name]-$name}
        if [[ " $flags " == *" $name "* ]]; then
            [[ $word == -[!-][!0-9=]* ]] && set -- "-${word:2}" "$@" && value=
            given[$name]=${value:-=1}
        elif [[ " $options " != *" $name "* ]]; then
            die "${word%%=*} is not supported under Gangline"
        elif [[ $value ]]; then
            given[$name]=$value
        else
            given[$name]==${1-}
            shift
        fi
        given[$name]=${given[$name]#=}
    done
    command=("$@")
    (($#)) || die "no command was given"
    [[ ${given[mpi]-none} == none ]] || die "--mpi=${given[mpi]} is not supported under Gangline"
    [[ ${given[nodes]-} ]] && given[nodes]=${given[nodes]%-*}
    for name in nodes ntasks ntasks-per-node cpus-per-task relative wait; do
        [[ ${given[$name]-0} =~ ^(0|[1-9][0-9]*)$ ]] || die "--$name needs a number"
    done
}

# Sets `node` to the place in the job of a node's name or address.
find_node() {
    for node in "${!hosts[@]}"; do
        [[ $1 == "${hosts[node]}" || $1 == "${names[node]}" ]] && return
    done
    node=0
    [[ ${1%%.*} == "${HOSTNAME%%.*}" ]] || die "$1 is not one of the job's nodes"
}

choose_nodes() {
    local host
    local -A taken=()
    for host in $(expand_hosts "${given[exclude]-}"); do find_node "$host" && taken[$node]=1; done
    for host in $(expand_hosts "${given[nodelist]-}"); do
        find_node "$host"
        [[ ${taken[$node]-} ]] || chosen+=("$node")
        taken[$node]=1
    done
    nodes=${given[nodes]-${#chosen[@]}}
    for ((node = ${given[relative]-0}; node < size; node++)); do
        [[ ${taken[$node]-} ]] || chosen+=("$node")
    done
    ((nodes)) || nodes=${#chosen[@]}
    ((nodes && nodes <= ${#chosen[@]})) || die "the job has only ${#chosen[@]} nodes for this step"
    per_node=${given[ntasks-per-node]-${SLURM_NTASKS_PER_NODE-0}}
    if [[ ${given[ntasks]-} ]]; then
        total=${given[ntasks]}
        [[ ${given[ntasks-per-node]-} ]] && ((per_node && total <= nodes * per_node)) || per_node=0
        [[ ! ${given[nodes]-} ]] && ((per_node)) && nodes=$(((total + per_node - 1) / per_node))
    elif [[ ! ${given[ntasks-per-node]-} ]] && ((nodes == size)); then
        total=${SLURM_NTASKS:-$size}
    else
        total=$((nodes * (per_node ? per_node : (${SLURM_NTASKS:-$size} + size - 1) / size)))
    fi
    ((total)) || die "--ntasks must be at least 1"
    ((nodes > total)) && nodes=$total
    chosen=("${chosen[@]:0:nodes}")
}

# Sets `each` to the devices that a task has to itself, and `shared` to what a node's tasks share.
count_devices() {
    local held
    IFS=, read -r -a held <<<"$GANGLINE_DEVICES"
    on_node=${#held[@]} shared=${given[gpus-per-node]-all}
    each=${given[gpus-per-task]-${SLURM_GPUS_PER_TASK-}} each=${each##*:}
    [[ ${given[gres]-} == none ]] && shared=0
    if [[ ,${given[gres]-}, =~ [,:/][gn]pu(:[^,]*)?, ]]; then
        shared=${BASH_REMATCH[1]}
        [[ $shared =~ :[0-9]+$ ]] || shared=1
    fi
    [[ ${given[gpus]-} ]] && shared=$(((${given[gpus]##*:} + nodes - 1) / nodes))
    shared=${shared##*:}
    [[ $shared =~ ^[0-9]+$ ]] || shared=all
    [[ $total == 1 && $shared != all ]] && each=$shared
    [[ ${given[gpu-bind]-${SBATCH_GPU_BIND-}} == none ]] && each=
    spread "$total" "$nodes" "$per_node"
    ((counts[0] * ${each:-0} <= on_node)) ||
        die "the step needs $((counts[0] * each)) GPUs on a node, and the job has $on_node"
}

# Takes all of these locks, or none.
claim() {
    local lock taken=()
    for lock; do [[ -e $lock ]] && return 1; done
    for lock; do
        ln -- "$owner" "$lock" 2>/dev/null || { rm -f -- "${taken[@]}"; return 1; }
        taken+=("$lock")
    done
}

# Claims a task's place on `node`, and its devices, which begin at `first_device`.
take_seat() {
    local seat device wanted
    for ((seat = 0; seat < counts[node]; seat++)); do
        for ((first_device = 0; first_device + ${each:-0} <= on_node; first_device++)); do
            wanted=("room.$node.$seat")
            for ((device = 0; device < ${each:-0}; device++)); do
                wanted+=("device.$node.$((first_device + device))")
            done
            claim "${wanted[@]}" && return
        done
    done
    return 1
}

# Steps of one task share out the job's places for tasks, and its devices. Larger ones take turns.
take_room() {
    local told=
    first_device=0
    [[ ${given[overlap]-}${given[nodelist]-}${given[relative]-}${given[exclude]-} ]] && return
    spread "${SLURM_NTASKS:-$size}" "$size" "${SLURM_NTASKS_PER_NODE-0}"
    while ((${#pending[@]} == 0)); do
        if ((total > 1)); then
            claim room && return
        else
            for node in "${!counts[@]}"; do take_seat && chosen=("$node") && return; done
        fi
        [[ $told ]] || echo "srun: waiting for an earlier step; --overlap would not" >&2
        told=1
        nap 0.2
    done
    exit 143
}

# Prints what every task of the step starts from.
step_variables() {
    local node limit assignment listed=()
    printf '%s\n%s\numask %s\n' "$tools" "$variables" "$(umask)"
    for limit in c l n s; do echo "ulimit -S$limit $(ulimit "-S$limit") 2>/dev/null"; done
    for node in "${chosen[@]}"; do listed+=("${hosts[node]}"); done
    join "${listed[@]}"
    printf 'export %q\n' "SLURM_STEP_NODELIST=$joined" "SLURM_LAUNCH_NODE_IPADDR=$GANGLINE_MASTER_ADDR"
    fold_counts "${counts[@]}"
    printf 'export %q\n' SLURM_{,STEP_}TASKS_PER_NODE="$joined" SLURM_STEP{,_}ID="$step" \
        SLURM_{NTASKS,NPROCS,STEP_NUM_TASKS}="$total" SLURM_{NNODES,STEP_NUM_NODES}="$nodes"
    [[ ${given[ntasks-per-node]-} ]] && echo "export SLURM_NTASKS_PER_NODE=${given[ntasks-per-node]}"
    [[ ${given[cpus-per-task]-} ]] && echo "export SLURM_CPUS_PER_TASK=${given[cpus-per-task]}"
    IFS=, read -r -a listed <<<"${given[export]-}"
    for assignment in "${listed[@]}"; do
        [[ $assignment == *=* ]] && printf 'export %q\n' "$assignment"
    done
    printf 'cd -- %q && cd -- %q || exit\n' "$here" "${given[chdir]-.}"
}

# Prints a task's redirection for one stream, if the step names a file for it.
redirection() {
    [[ $2 ]] || return
    fill_pattern "${2/#none/\/dev\/null}" "$index" "$task" "$step"
    [[ $file == /* ]] || file=$here/$file
    [[ ${given[open-mode]-} == append ]] || ((GANGLINE_ATTEMPT)) || : >"$file"
    printf ' %s>>%q' "$1" "$file"
}

order_tasks() {
    local index own task=0
    for index in "${!chosen[@]}"; do
        for ((own = 0; own < counts[index]; own++, task++)); do
            echo "$task $((first_device + own * ${each:-0})) ${each:-$shared}" >>"$step/node.${chosen[index]}"
            {
                printf 'export %q\n' "SLURM_PROCID=$task" "SLURM_LOCALID=$own" \
                    "SLURM_NODEID=$index" "SLURMD_NODENAME=${hosts[chosen[index]]}"
                printf 'export SLURM_TASK_PID=$$\nexec --'
                printf ' %q' "${command[@]}"
                printf ' <&3 3<&-'
                redirection 1 "${given[output]-}"
                redirection 2 "${given[error]-${given[output]-}}"
            } >"$step/task.$task"
            : >"$step/1.$task" >"$step/2.$task"
        done
    done
}

# Passes on the whole lines that a task has written, and at its end the rest.
relay() {
    local task=$1 ended=$2 stream key line label=
    [[ ${given[label]-} ]] && label="$task: "
    for stream in 1 2; do
        key=$((2 * task + stream - 1))
        [[ $ended ]] && : <"$step/$stream.$task" # opening makes NFS fetch the final size
        while IFS= read -r -u "${readers[key]}" line; do
            printf '%s\n' "$label${partial[key]-}$line"
            partial[key]=
        done >&"$stream"
        partial[key]+=$line
        if [[ ${partial[key]} ]] && [[ $ended || $line == *$'\r'* ]]; then
            printf %s "$label${partial[key]}" >&"$stream"
            partial[key]=
        fi
    done
}

follow_tasks() {
    local task code signal heard begun kill_at= running=() readers=() partial=() reader
    ulimit -Sn hard
    for ((task = 0; task < total; task++)); do
        exec {reader}<"$step/1.$task" && readers+=("$reader") &&
            exec {reader}<"$step/2.$task" && readers+=("$reader") || die "too many tasks"
        running[task]=1
    done
    : >"$step.go"
    while ((${#running[@]})); do
        heard=("${pending[@]}") pending=()
        nap 0.1
        begun=("$step"/begun.*)
        # They may hold secrets, and a job that is killed leaves its folder behind.
        ((${#begun[@]} == nodes)) && [[ -e $step/variables ]] && rm -- "$step/variables"
        [[ -e $mark ]] || exit 143
        # What the agents sent has reached the tasks already.
        for signal in "${heard[@]}"; do [[ -e heard.$signal ]] || echo "$signal" >>"$step/signals"; done
        for task in "${!running[@]}"; do
            code=
            [[ -e $step/exit.$task ]] && read -r code <"$step/exit.$task"
            relay "$task" "$code"
            [[ $code ]] || continue
            unset "running[task]"
            ((code)) && echo "srun: error: task $task: exited with code $code" >&2
            [[ $killed ]] || worst=$((code > worst ? code : worst))
            ((${given[wait]-0})) && : "${kill_at:=$((SECONDS + ${given[wait]}))}"
            ((code)) && [[ ${given[kill-on-bad-exit]-0} != 0 && ! -e heard.TERM ]] && kill_at=0
        done
        if [[ $kill_at && ! $killed ]] && ((SECONDS >= kill_at && ${#running[@]})); then
            echo KILL >>"$step/signals"
            killed=1 worst=$((worst ? worst : 137))
        fi
    done
}

read_options "$@"
enter_folder || die "the job has ended"
choose_nodes
count_devices
step= worst=0 killed=
# The node's loop watches it by its process id, which means nothing in another namespace.
[[ /proc/self/ns/pid -ef /proc/$loop/ns/pid ]] && owner=srun.$me.$$ || owner=srun.apart.$RANDOM$RANDOM
trap 'clear_up_after "$owner" 2>/dev/null' EXIT
: >"$owner"
for signal in TERM INT HUP USR1 USR2; do trap "pending+=($signal)" "$signal"; done
take_room
for ((next = 0; ; next++)); do
    [[ -e $next ]] && continue
    mkdir "$next" 2>/dev/null && break
    [[ -e $next ]] || die "cannot write in $folder"
done
step=$next
spread "$total" "$nodes" "$per_node"
ln -- "$owner" "$step/owner" && step_variables >"$step/variables" || die "cannot write in $folder"
if [[ -f /dev/stdin || -p /dev/stdin ]]; then cat; fi >"$step/input"
: >"$step/signals"
order_tasks
follow_tasks
exit "$worst"
