"""The space of μ and κ, and what lies in it: prototypes, neighbours and a cohort."""
