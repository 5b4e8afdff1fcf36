import msgspec

from rules.engine.money import plain


class Part(msgspec.Struct, forbid_unknown_fields=True, omit_defaults=True):
    def _spell_amounts(self, *names: str) -> None:
        for name in names:
            if (value := getattr(self, name)) is not None:
                setattr(self, name, plain(value, name))
