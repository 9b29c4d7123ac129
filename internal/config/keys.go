package config

// AllKeys lists the token keys, with jwt_token.secret as the first if it is set.
func (j JWT) AllKeys() []Key {
	if j.Secret.IsZero() && j.SecretFile == "" {
		return j.Keys
	}
	return append([]Key{{ID: DefaultKeyID, Secret: j.Secret, SecretFile: j.SecretFile}}, j.Keys...)
}
