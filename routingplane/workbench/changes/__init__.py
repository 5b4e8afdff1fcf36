"""History, review and upload: the pages through which a change to the policy is seen, checked and undone."""
