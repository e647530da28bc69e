import factory

from portal.models import Account


class AccountFactory(factory.django.DjangoModelFactory):
    class Meta:
        model = Account
