# Stands in for the uses of scontrol that job scripts have.

shift
case "${1-} ${2-}" in
    "show hostname" | "show hostnames")
        (($# > 2)) || set -- "$@" "$SLURM_JOB_NODELIST"
        expand_hosts "${*:3}"
        ;;
    "requeue $SLURM_JOB_ID" | "requeue ${SLURM_ARRAY_JOB_ID-}_${SLURM_ARRAY_TASK_ID-}")
        [[ -e $GANGLINE_STOP_FILE ]] || die "a job can requeue itself only after its --signal"
        enter_folder && : >requeue
        ;;
    *) die "under Gangline there are only 'show hostnames', and 'requeue' of this job" ;;
esac
