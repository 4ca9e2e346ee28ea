"""What only an author gallery fits: its cohort, and how pools of texts are judged."""
