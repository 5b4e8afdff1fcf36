"""Single sign-on to the admin by OpenID Connect. docs/sign-on.md describes it."""
