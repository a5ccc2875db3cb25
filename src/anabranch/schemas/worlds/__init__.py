"""Two tasks with hidden prerequisites. Importing this registers them with Gymnasium."""

import gymnasium

gymnasium.register("anabranch/KeysAndDoors-v0", "anabranch.schemas.worlds.keys:KeysAndDoors")
gymnasium.register("anabranch/Crafting-v0", "anabranch.schemas.worlds.crafting:Crafting")
