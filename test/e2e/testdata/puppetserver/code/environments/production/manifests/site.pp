# Trusted facts come from the agent's certificate, so this shows what the CA put there.
notify { "role=<${trusted['extensions']['pp_role']}>": }
