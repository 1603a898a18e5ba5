# A policy for `gangline policy apply`, `simulate` or `audit what-if`: no job passes another.
order: strict
