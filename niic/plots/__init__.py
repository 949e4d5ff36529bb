"""The figures. Importing a module that draws one loads matplotlib."""
