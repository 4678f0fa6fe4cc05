"""Is an arm's output right, and could the gate tell if it were not?"""
