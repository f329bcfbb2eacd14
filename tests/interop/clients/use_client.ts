// Uses the generated TypeScript client as an application would, and returns what it saw.

import { Configuration, InstancesApi, NodeGroupsApi, ProblemFromJSON, ReservationsApi, ResponseError } from "./generated";

export async function run(basePath: string, token: string, instanceId: string, group: string, reservation: string) {
  const configuration = new Configuration({ basePath, accessToken: token });
  const groups = new NodeGroupsApi(configuration);
  const cloud = "aws";

  const instance = await new InstancesApi(configuration).getInstance({ cloud, id: instanceId });
  const resize = await groups.setTargetSize({ cloud, id: group, setTargetSize: { targetSize: 7 } });
  const claim = await new ReservationsApi(configuration).createClaim({ cloud, id: reservation, newClaim: { count: 2 } });
  const problem = await groups.setTargetSize({ cloud, id: group, setTargetSize: { targetSize: 500 } }).then(
    () => undefined,
    async (error: ResponseError) => ProblemFromJSON(await error.response.json()),
  );

  return {
    instance: [instance.id, instance.instanceType],
    resize: [resize.state, resize.previousTargetSize, resize.targetSize],
    claim: claim.count,
    problem: [problem?.status, problem?.code],
  };
}
