"""Single sign-on to the admin by OpenID Connect. docs/access.md describes it."""
