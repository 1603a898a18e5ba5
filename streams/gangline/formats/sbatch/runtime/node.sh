# The replica on each node. It runs the tasks that srun orders, and on the first node the script.

speaker=gangline
me=$GANGLINE_RANK size=$GANGLINE_REPLICAS loop=$$
script=$SBATCH_SCRIPT common=$SBATCH_COMMON srun=$SBATCH_SRUN scontrol=$SBATCH_SCONTROL
unset SBATCH_SCRIPT SBATCH_COMMON SBATCH_NODE SBATCH_SRUN SBATCH_SCONTROL
export -n script common srun scontrol
workdir=$PWD
names=() hosts=() stopping= batch=
declare -A seen=() tasks=() signalled=()

# Scripts do arithmetic on job ids, and those of other pools than the first hold a letter.
as_number() {
    [[ $1 == *p* ]] && number=$((${1#*p} * 1000000000 + ${1%p*})) || number=$1
}

# Scripts connect to what the node list names, so it holds addresses where names do not resolve.
read_gang() {
    local members member node
    IFS='{' read -r -d '' -a members <"$GANGLINE_GANG_FILE"
    for member in "${members[@]}"; do
        [[ $member =~ \"node\":\"([^\"]*)\",\"address\":\"([^\"]*)\" ]] || continue
        names+=("${BASH_REMATCH[1]}") hosts+=("${BASH_REMATCH[2]}")
    done
    ((${#names[@]} == size)) || die "$GANGLINE_GANG_FILE does not list $size nodes"
    if [[ ${hosts[0]} == 127.0.0.1 ]]; then
        # Nodes that share one host each get a loopback address of their own, for `srun -w`.
        for node in "${!hosts[@]}"; do hosts[node]=127.0.$((node / 250)).$((node % 250 + 1)); done
    elif getent hosts "${names[-1]}" >/dev/null 2>&1; then
        hosts=("${names[@]}")
    fi
}

export_job() {
    as_number "$GANGLINE_JOB_ID"
    export SLURM_JOB_ID=$number SLURM_JOBID=$number SLURM_JOB_USER=${USER-} SLURM_JOB_UID=$UID
    join "${hosts[@]}"
    export SLURM_JOB_NODELIST=$joined SLURM_NODELIST=$joined SLURMD_NODENAME=${hosts[0]}
    spread "$SLURM_NTASKS" "$size" "${SLURM_NTASKS_PER_NODE-0}"
    fold_counts "${counts[@]}"
    export SLURM_TASKS_PER_NODE=$joined SLURM_NODEID=0 SLURM_PROCID=0 SLURM_LOCALID=0
    [[ $GANGLINE_DEVICES ]] && export SLURM_JOB_GPUS=$GANGLINE_DEVICES
    ((GANGLINE_ATTEMPT)) && export SLURM_RESTART_COUNT=$GANGLINE_ATTEMPT
    if [[ ${GANGLINE_INDEX-} ]]; then
        as_number "$GANGLINE_ARRAY"
        export SLURM_ARRAY_JOB_ID=$number SLURM_ARRAY_TASK_ID=$GANGLINE_INDEX
    fi
}

install_commands() {
    local name
    for name in srun scontrol; do
        {
            printf '#!%s\n' "$BASH"
            # Before anything here can change a variable that the script happens to export.
            printf '%s\n' 'set -- "$(export -p; declare -fx)" "$@"; set +aeux'
            declare -p folder mark tools names hosts size me loop
            printf 'speaker=%s\n%s\n%s\n' "$name" "$common" "${!name}"
        } >"$tools/$name"
        chmod 700 "$tools/$name"
    done
}

remove_folder() {
    enter_folder && rm -rf -- "$mark" ./* 2>/dev/null && rmdir -- "$folder"
}

meet() {
    local up
    if ((me == 0)); then
        for ((up = 0; up < GANGLINE_ATTEMPT; up++)); do
            (folder=${folder%.*}.$up mark=${mark%.*}.$up remove_folder)
        done
        mkdir -m 700 -- "$folder" && cd -P -- "$folder" && [[ -O . ]] && chmod 700 . && up=(./*) &&
            ((${#up[@]} == 0)) && : >"$mark" || die "cannot make the private folder $folder"
    else
        until : "${folder%/*}"/.gangline-* && enter_folder; do
            [[ $stopping ]] && exit 143
            ((SECONDS < 600)) || die "$folder never appeared; submit from shared storage"
            nap 0.1
        done
    fi
    : >"up.$me"
    while ((me == 0)) && up=(up.*) && ((${#up[@]} < size)); do
        [[ $stopping ]] && exit 143
        nap 0.1
    done
}

# Copies a stream to a file, and still to the replica's log. It outlasts a stop, to lose no line.
copy_to() {
    trap '' TERM INT HUP USR1 USR2
    exec tee -a -- "$1"
}

open_output() {
    fill_pattern "$1" 0 0 ""
    [[ $file == */* ]] && mkdir -p -- "${file%/*}/"
    # A restart adds to what the attempts before it wrote.
    if [[ ${SBATCH_OPEN_MODE-} == append ]] || ((GANGLINE_ATTEMPT)); then : >>"$file"; else : >"$file"; fi ||
        die "cannot write the output file $file"
}

run_script() {
    local interpreter path=$PATH copy=$tools/slurm_script
    cd -- "$workdir" || exit
    printf %s "$script" >"$copy"
    read -r -a interpreter <<<"$SBATCH_INTERPRETER"
    open_output "$SBATCH_OUTPUT"
    exec > >(copy_to "$file")
    if [[ ${SBATCH_ERROR-$SBATCH_OUTPUT} == "$SBATCH_OUTPUT" ]]; then
        exec 2>&1
    else
        open_output "$SBATCH_ERROR"
        exec 2> >(copy_to "$file" >&2)
    fi
    exec {idle}<&-
    if [[ ${SBATCH_MODULES-} ]]; then
        # Under Slurm, `module` comes along from the shell that submitted the job.
        shopt -u nullglob
        source /etc/profile >/dev/null
        path+=:$PATH
    fi
    export PATH=$tools:$path
    [[ " ${interpreter[*]} " == *[/\ ]bash\ * ]] || exec "${interpreter[@]}" "$copy"
    # A login shell, or the script itself, may set PATH afresh.
    exec "${interpreter[@]}" -c 'PATH=${0%/*}:$PATH; shopt -s expand_aliases
        alias srun="$BASH ${0%/*}/srun" scontrol="$BASH ${0%/*}/scontrol"; source "$0"' "$copy"
}

# Prints the program of one task: the script's variables, then this node's, then srun's own.
task_program() {
    local step=$1 task=$2 first=$3 count=$4 text theirs name devices
    { read -r theirs && IFS= read -r -d '' text; } <"$step/variables"
    printf '%s\n' "${text//"$theirs"/"$tools"}" "unset HOSTNAME"
    for name in "${!GANGLINE_@}"; do printf 'export %s=%q\n' "$name" "${!name}"; done
    for name in CUDA_VISIBLE_DEVICES ASCEND_RT_VISIBLE_DEVICES; do
        [[ ${!name+set} ]] || continue
        IFS=, read -r -a devices <<<"${!name}"
        [[ $count == all ]] || devices=("${devices[@]:first:count}")
        join "${devices[@]}"
        printf 'export %s=%q\n' "$name" "$joined"
    done
    [[ $GANGLINE_DEVICES ]] && printf 'export SLURM_STEP_GPUS=%s\n' "$GANGLINE_DEVICES"
    printf '%s\n' "$(<"$step/task.$task")"
}

start_tasks() {
    local step=$1 task first count program
    seen[$step]=1 signalled[$step]=0
    [[ -e $step/node.$me ]] || return
    set -m # so that each gets a process group, and does not ignore SIGINT
    while read -r task first count; do
        program=$(task_program "$step" "$task" "$first" "$count")
        # On standard input, since any user can read a process's arguments.
        (exec -c "$BASH" --norc -s) <<<"$program" 3<"$step/input" \
            >>"$step/1.$task" 2>>"$step/2.$task" {idle}<&- &
        tasks[$!]=$step/exit.$task
    done <"$step/node.$me"
    set +m
    : >"$step/begun.$me"
}

tend_tasks() {
    local pid step orders order
    local -A busy=()
    for pid in "${!tasks[@]}"; do
        if kill -0 "$pid"; then
            busy[${tasks[$pid]%/*}]+=" $pid"
        else
            wait "$pid"
            echo $? >"${tasks[$pid]}"
            kill -KILL -- "-$pid" # what it left behind goes with its step
            unset "tasks[$pid]"
        fi
    done
    for step in "${!busy[@]}"; do
        mapfile -t -s "${signalled[$step]}" orders <"$step/signals"
        signalled[$step]=$((${signalled[$step]} + ${#orders[@]}))
        for order in "${orders[@]}"; do
            for pid in ${busy[$step]}; do
                [[ $order == USR* ]] && kill "-$order" "$pid" || kill "-$order" -- "-$pid"
            done
        done
    done
}

# One that was killed outright could not clear up.
tend_sruns() {
    local owner status
    for owner in srun."$me".*; do
        read -r status <"/proc/${owner##*.}/stat" && [[ ${status##*) } != Z* ]] ||
            clear_up_after "$owner"
    done
}

hear() {
    [[ $1 == TERM ]] && stopping=1
    [[ $batch ]] && : >"heard.$1"
}

leave() {
    ((me == 0)) && remove_folder
    rm -rf -- "$tools"
}

tools=$(mktemp -d) || exit
mark=$GANGLINE_JOB_ID-$SBATCH_NONCE.$GANGLINE_ATTEMPT
((size > 1)) && folder=$SLURM_SUBMIT_DIR/.gangline-$mark || folder=$tools/$mark
trap leave EXIT
for signal in TERM INT HUP USR1 USR2; do trap "hear $signal" "$signal"; done
read_gang
install_commands
meet
if ((me == 0)); then
    export_job
    set -m
    run_script &
    batch=$!
    set +m
fi
while steps=(*.go) && [[ -e $mark ]]; do
    for step in "${steps[@]%.go}"; do [[ ${seen[$step]-} ]] || start_tasks "$step"; done
    tend_sruns
    tend_tasks
    if ((me)); then
        [[ $stopping ]] && ((${#tasks[@]} == 0)) && exit 143
    elif [[ -e requeue ]]; then
        exit 0
    elif ! kill -0 "$batch" && { [[ ! $stopping ]] || ((${#steps[@]} == 0)); }; then
        wait "$batch"
        exit
    fi
    nap 0.1
done 2>/dev/null # where bash announces children that were killed
((me)) || die "$folder was removed while the job ran"
